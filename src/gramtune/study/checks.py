"""Looking for flaws in a plan's data that would distort its scores. Only `worker` and `objective` skip this."""

from collections.abc import Iterator

from gramtune.data.dataset import Dataset
from gramtune.data.inspection import dataset_warnings
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.plan.plan import Plan
from gramtune.runtime.errors import WarningLog
from gramtune.study.shift import shift_warnings
from gramtune.studyfile.schema import Data
from gramtune.tasks.checks import leak_warnings, scoring_warnings
from gramtune.tasks.splitting import StudyData
from gramtune.training.distillation import texts_to_distil_on


def check_data(plan: Plan) -> WarningLog:
    """Warn of flaws in the rows that the final model learns from and is scored on.

    Returns the log of the command's warnings so far, which its summaries will list.
    """
    log = WarningLog()
    log.messages.extend(plan.warnings)  # They have already been raised.
    searches = [planned.final for planned in plan.variants.values()]
    by_task = {search.cv.task.name: search.cv.data for search in searches}
    for data in by_task.values():
        log.add(*_row_warnings(data, plan.settings.file.data))
    if searches:  # The shift check reads only the texts, which do not depend on the task.
        file = plan.settings.file
        dataset = searches[0].cv.data.dataset
        adapts = file.adapt == "iterative" or file.distil
        can_adapt = not (file.data.selected or all(search.variant.numeric for search in searches))
        log.add(*shift_warnings(dataset, suggests_adapting=can_adapt and not adapts, has_groups=bool(file.data.group)))
        if file.distil:
            log.add(*_distilling_warnings(dataset))
    with log.capture():
        for search in searches:
            for corpus in search.cv.data.dataset.splits.values():
                warn_of_wordless_texts(corpus, search.variant.stop_words, f"`{search.variant.name}`")
    return log


def _distilling_warnings(dataset: Dataset) -> Iterator[str]:
    count = len(texts_to_distil_on(dataset))
    if count < len(dataset.tuning):
        yield (
            f"There are fewer new `unlabelled` texts ({count:,}) than labelled rows ({len(dataset.tuning):,}), so the "
            "distilled model will learn little from the encoder. Add more unlabelled texts."
        )


def _row_warnings(data: StudyData, keys: Data) -> Iterator[str]:
    yield from dataset_warnings(data.dataset, keys, data.task.labels_keep_case, data.folds)
    for scored in (data.dataset.dev, data.dataset.test):
        if scored and scored.targets:
            yield from scoring_warnings(data.task, scored)
    yield from leak_warnings(data)
