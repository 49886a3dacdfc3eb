"""The facts of a study that the report states beside its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from gramtune.model.ensemble import OutputSteps
from gramtune.search.definition import digest
from gramtune.search.variant_search import VariantSearch
from gramtune.studyfile.schema import StudyFile
from gramtune.tasks.base import TargetKind
from gramtune.tasks.decisions import ClassOffsets
from gramtune.tasks.detection import Detection
from gramtune.tasks.regression import Regression


@dataclass(frozen=True)
class Setup:
    """Each fact is taken from what ran: a key of the study file that had no effect is left empty.

    Attributes:
        sizes: the number of documents by split.
        fold_column, group_columns, document_column, text_columns: as the study file names them.
        side_inputs: in words, what the dense members read.
        stop_words: how many the word-* members leave out, and their source.
        test_digest: tells whether two results were scored on the same documents.
    """

    sizes: dict[str, int]
    holdout: float | None
    test_is_holdout: bool
    text_columns: list[str]
    document_column: str | None
    collapses_whitespace: bool
    side_inputs: list[str]
    stop_words: tuple[int, str] | None

    targets: list[str]
    report_targets: list[str]
    numeric: bool
    multilabel: bool
    summed: bool
    standardized: bool
    positive_labels: dict[str, str]
    metric_labels: list[str]
    selected_share: float | None

    seed: int
    on_dev: bool
    folds: int
    fold_column: str | None
    group_columns: list[str]
    stratified: bool

    refits_on_dev: bool
    adapted: bool
    combiner: str
    has_decision_rule: bool
    quotes_texts: bool
    test_digest: str

    @classmethod
    def of(
        cls, file: StudyFile, leader: VariantSearch, searches: Sequence[VariantSearch], steps: OutputSteps, adapt: bool
    ) -> "Setup":
        problem, keys = leader.cv, file.data
        data, task, test = problem.data, problem.task, problem.data.dataset.test
        stop_words = [words for search in searches if (words := search.variant.stop_words) is not None]
        side_inputs = [f"sentence embeddings of {keys.embeddings}"] * bool(keys.embeddings)
        side_inputs += [f"the vectors in {keys.vectors}"] * bool(keys.vectors)
        side_inputs += [f"the column {name}" for name in keys.features]
        scored = test and [test.texts, [column.tolist() for column in test.targets.values()], test.groups.tolist()]
        return cls(
            sizes={split: len(corpus) for split, corpus in data.dataset.splits.items()},
            holdout=keys.holdout,
            test_is_holdout=data.dataset.test_is_holdout,
            text_columns=keys.text,
            document_column=keys.document,
            collapses_whitespace=keys.whitespace == "collapse",
            side_inputs=side_inputs if any(search.variant.reads_side_inputs for search in searches) else [],
            stop_words=(len(stop_words[0]), keys.stop_words) if stop_words else None,
            targets=keys.targets,
            report_targets=[target.name for target in task.report_targets_for(problem.metric)],
            numeric=task.numeric,
            multilabel=task.kind is TargetKind.LABEL_SET,
            summed=isinstance(task, Regression) and task.summed,
            standardized=isinstance(task, Regression) and task.standardized,
            positive_labels=task.positive_labels,
            metric_labels=task.metric_labels,
            selected_share=task.selected_share if isinstance(task, Detection) else None,
            seed=problem.seed,
            on_dev=data.on_dev,
            folds=data.fold_count,
            fold_column=keys.fold,
            group_columns=keys.group,
            stratified=data.stratified,
            refits_on_dev=data.refits_on_dev,
            adapted=adapt and test is not None,
            combiner=steps.combiner,
            has_decision_rule=any(not isinstance(rule, ClassOffsets) or rule.offsets.any() for rule in steps.decisions),
            quotes_texts=file.quote_texts,
            test_digest=digest(scored) if scored else "",
        )

    @property
    def bias_adjusted(self) -> bool:
        return self.selected_share is not None

    @property
    def held_out(self) -> str:
        """The name of the predictions that the model was chosen on."""
        return "dev" if self.on_dev else "out-of-fold"

    @property
    def validation(self) -> str:
        """The name of a trial's score."""
        return "dev" if self.on_dev else "CV"
