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
        yield (
            "`adapt` is set, but there is no test set and no `unlabelled` file, so the final model is not adapted. "
            "Name a file of texts as `unlabelled` under [data], or remove `adapt`."
        )
    elif file.adapt and not adaptation(file, variant, data):
        which = "svm variants on n-grams, with one label a row and" if file.adapt is True else "classifiers with"
        yield f"`adapt` applies only to {which} no `selected` column, so `{variant.name}` ignores it."
    elif data.dataset.unlabelled and not (file.adapt or file.distil):
        can_distil = file.blend and file.data.embeddings
        key = "distil = true" if can_distil else 'adapt = "iterative"'
        advice = f" To learn from them, set `{key}` at the top of the study file."
        if file.data.selected or (data.task.numeric and not can_distil):  # Neither key would work.
            advice = ""
        yield (
            "The `unlabelled` texts are only checked for a shift from the training texts, and the model does not learn "
            f"from them.{advice}"
        )
    dense_variants = [sibling for sibling in siblings if sibling.dense_inputs]
    if file.data.vectors or file.data.features:  # A pair variant reads the encoders, but not these columns.
        dense_variants = [sibling for sibling in dense_variants if not isinstance(sibling, PairVariant)]
    if file.data.has_dense_inputs and not dense_variants:
        yield (
            "Only the dense-* variants use `embeddings`, `vectors` and `features`, so this study ignores them. Add "
            "`dense-svm` (for classes) or `dense-ridge` (for numbers) to `variants`."
        )
    if file.data.word_vectors and not any(sibling.reads_word_vectors for sibling in siblings):
        yield (
            "Only `vector-svm` and `vector-ridge` use `word_vectors`, so this study ignores them. Add one of the two "
            "to `variants`."
        )
    if file.data.selected and not isinstance(data.task, Detection):
        yield (
            "`selected` applies only to the word-* variants and to blends that find one `positive` class, so the "
            f"scores of `{variant.name}` are not bias-adjusted: they describe the sample, not all texts."
        )
