"""Which of a study file's keys apply to a variant, and warnings of the keys that do not."""

from collections.abc import Iterator, Sequence

from gramtune.studyfile.schema import StudyFile
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import Adapts, Variant
from gramtune.variants.dense import PairVariant


def adaptation(file: StudyFile, variant: Variant, data: StudyData) -> bool | str:
    """The value of `adapt`, or False where it does not apply.

    Unlabelled texts have no weights, so a bias-adjusted task is never adapted.
    """
    if file.adapt != "iterative":
        return file.adapt and isinstance(variant, Adapts) and type(data.task) is Classification
    has_texts = data.dataset.unlabelled or data.dataset.test
    return file.adapt if has_texts and not (data.task.numeric or file.data.selected) else False


def ignored_keys(file: StudyFile, data: StudyData, variant: Variant, siblings: Sequence[Variant]) -> Iterator[str]:
    if file.adapt and not (data.dataset.test or data.dataset.unlabelled):
        yield "There is no test set and no `unlabelled` file, so the final model is not adapted."
    elif file.adapt and not adaptation(file, variant, data):
        which = "the n-gram svm variants, with one label a row and" if file.adapt is True else "classifiers with"
        yield f"`adapt` applies to {which} no `selected`, so `{variant.name}` ignores it."
    elif data.dataset.unlabelled and not (file.adapt or file.distil):
        key = "distil = true" if file.data.embeddings else 'adapt = "iterative"'
        yield f"The `unlabelled` texts are only checked for a shift. To learn from them, set `{key}`."
    dense_variants = [sibling for sibling in siblings if sibling.dense_inputs]
    if file.data.vectors or file.data.features:  # A pair variant reads the encoders, but not these columns.
        dense_variants = [sibling for sibling in dense_variants if not isinstance(sibling, PairVariant)]
    if file.data.has_dense_inputs and not dense_variants:
        yield "Only the dense-* variants use `embeddings`, `vectors` and `features`; add one to `variants`."
    if file.data.word_vectors and not any(sibling.reads_word_vectors for sibling in siblings):
        yield "Only `vector-svm` and `vector-ridge` use `word_vectors`; add one to `variants`."
    if file.data.selected and not isinstance(data.task, Detection):
        yield (
            "`selected` applies to the word-* variants and to blends that find one `positive` class, "
            f"so `{variant.name}` scores are not bias-adjusted."
        )
