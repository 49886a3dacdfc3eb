"""The facts of a study that the report states beside its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from gramtune.console import listed
from gramtune.data.corpus import COPIES, Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.model.linear import LinearMember
from gramtune.search.definition import VariantSearch, digest
from gramtune.studyfile.schema import Data, StudyFile
from gramtune.wordvectors.suggestion import suggested_word_vectors


@dataclass(frozen=True)
class Setup:
    """The facts of how a result was made. Each is taken from what ran, so a key that had no effect is left empty.

    Attributes:
        sizes: the number of documents by split.
        folds, skipped_folds: how many folds were validated, and how many more of a large table were only trained on.
        fold_column, date_column, group_columns, document_column: as the study file names them.
        description: in sentences, what was predicted from what.
        stop_words: how many stop words the word-* members leave out, and their source.
        ngrams: how many n-grams the linear members share; None for an exact ensemble.
        longest_ngrams: the highest orders of those character and word n-grams.
        min_texts, require, positive: as in the study file.
        suggested_word_vectors: the model to name, if the study has no word vectors and they are likely to pay.
        unlabelled, distilled_on: how many unlabelled texts there are, and how many a teacher labelled for the model.
        test_digest: tells whether two results were scored on the same documents.
    """

    sizes: dict[str, int]
    holdout: float | None
    test_is_holdout: bool
    description: list[str]
    document_column: str | None
    collapses_whitespace: bool
    stop_words: tuple[int, str] | None

    report_targets: list[str]
    numeric: bool
    multilabel: bool
    standardized: bool
    bias_adjusted: bool
    positive_labels: dict[str, str]
    metric_labels: list[str]

    seed: int
    on_dev: bool
    folds: int
    fold_column: str | None
    date_column: str | None
    group_columns: list[str]
    stratified: bool

    refits_on_dev: bool
    adapted: bool
    combiner: str
    ngrams: int | None
    has_decision_rule: bool
    holds_training_data: bool
    quotes_texts: bool
    refitted: bool
    test_digest: str
    require: dict[str, float]
    positive: str | None
    min_texts: int = 3  # Release 0.2 did not store it, and always used this value.
    normalizes: bool = False
    suggested_word_vectors: str | None = None
    needs_encoder: bool = False
    unlabelled: int = 0
    distilled_on: int = 0
    skipped_folds: int = 0
    picked: int = 0
    longest_ngrams: tuple[int, int] | None = None
    weight_column: str | None = None

    @classmethod
    def of(
        cls,
        file: StudyFile,
        main: VariantSearch,
        searches: Sequence[VariantSearch],
        model: Ensemble,
        adapted: bool,
        distilled_on: int,
    ) -> "Setup":
        keys = file.data
        data = main.cv.data
        task = main.cv.task
        stop_words = [search.variant.stop_words for search in searches if search.variant.stop_words is not None]
        linear = [member for member, _ in model.members if isinstance(member, LinearMember)]
        config = linear[0].vocabulary.config if linear else None
        has_copies = any(column == COPIES for links in data.tuning.links for column, _ in links)
        return cls(
            sizes={split: len(corpus) for split, corpus in data.dataset.splits.items()},
            holdout=keys.holdout,
            test_is_holdout=data.dataset.test_is_holdout,
            description=list(task.wording.description(_inputs(keys, searches))),
            document_column=keys.document,
            normalizes=keys.normalize == "standard",
            collapses_whitespace=keys.whitespace == "collapse",
            stop_words=(len(stop_words[0]), keys.stop_words) if stop_words else None,
            report_targets=[target.name for target in task.scoring.report_targets_for(main.cv.metric)],
            numeric=task.numeric,
            multilabel=task.multilabel,
            standardized=bool(task.definition().get("standardize")),
            bias_adjusted=bool(task.definition().get("selected_share")),
            positive_labels=task.positive_labels,
            metric_labels=task.metric_labels,
            seed=main.cv.seed,
            on_dev=data.on_dev,
            folds=data.fold_count,
            skipped_folds=data.skipped_folds,
            fold_column=keys.fold,
            date_column=keys.date,
            group_columns=[*keys.group, "text"] if has_copies else keys.group,
            stratified=data.stratified,
            refits_on_dev=data.refits_on_dev,
            adapted=adapted,
            combiner=model.steps.combiner,
            ngrams=len(linear[0].vocabulary) if linear else None,
            longest_ngrams=(config.char_ngrams, config.word_ngrams) if config else None,
            weight_column=keys.weight,
            min_texts=file.min_texts,
            suggested_word_vectors=suggested_word_vectors(keys, data.tuning.texts),
            has_decision_rule=bool(model.steps.decisions),
            holds_training_data=model.holds_training_data,
            quotes_texts=file.quote_texts,
            refitted=bool(main.searched_rows),
            test_digest=_test_digest(data.dataset.test),
            require=dict(file.require.items()),
            positive=keys.positive,
            needs_encoder=any(member.dense_inputs and member.dense_inputs.encoders for member, _ in model.members),
            unlabelled=len(data.dataset.unlabelled or ()),
            distilled_on=distilled_on,
            picked=int((~data.tuning.is_random).sum()),
        )

    @property
    def unit(self) -> str:
        """What one example is called. Under `document`, it is made of several rows."""
        return "document" if self.document_column else "row"

    @property
    def held_out(self) -> str:
        """The name of the predictions that the model was chosen on."""
        return "dev" if self.on_dev else "out-of-fold"


def _test_digest(test: Corpus | None) -> str:
    if not test:
        return ""
    return digest([test.texts, [column.tolist() for column in test.targets.values()], test.groups.tolist()])


def _inputs(keys: Data, searches: Sequence[VariantSearch]) -> str:
    """In words, what the model predicts from."""
    inputs = [f"the {'columns' if len(keys.text) > 1 else 'column'} {listed([f'“{name}”' for name in keys.text])}"]
    if any(search.variant.reads_word_vectors for search in searches):
        inputs.append(f"the word vectors of {keys.word_vectors} (one fixed vector for each token)")
    if any(search.variant.dense_inputs for search in searches):
        if keys.embeddings:
            inputs.append(f"embeddings of {' and '.join(keys.embeddings)} (the encoder's output for the whole text)")
        if keys.vectors:
            inputs.append(f"the vectors in {keys.vectors}")
        inputs += [f"the column “{name}”" for name in keys.features]
    return listed(inputs)
