"""The memory that a search of compact n-gram models needs. They share one count, of the common n-grams alone."""

from gramtune.variants.base import Memory
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.ngrams import ngram_occurrences


def compact_memory(cv: CrossValidation) -> Memory:
    """Measured on short texts, which repeat the fewest n-grams and so need the most."""
    ngrams = ngram_occurrences(cv)
    outputs = sum(map(cv.task.score_columns, cv.task.output_names))
    blending = 100 * len(cv.data.validated) * outputs
    duals = 40 * len(cv.corpus) * outputs
    return Memory(shared_bytes=7 * ngrams + blending, worker_bytes=6 * ngrams + duals)
