"""`nb-svm`: an SVM whose columns are scaled by how well each tells a class from the rest (Wang and Manning 2012)."""

from gramtune.ngrams.counting.matches import DualModel
from gramtune.ngrams.counting.naive_bayes import NaiveBayes
from gramtune.ngrams.counting.rows import Rows
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.variants.base import Memory, portfolio_table
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TrainSet
from gramtune.variants.one_vs_rest import OneVsRest
from gramtune.variants.svm import IndependentSvm, Svm, SvmMember


class NbSvmMember(SvmMember):
    """An exact `nb-svm`. It also holds the arrays `in_class` and `offsets`, as in `NaiveBayes`."""

    @property
    def dual_model(self) -> DualModel:
        scales = NaiveBayes(self.arrays["in_class"], self.arrays["offsets"], self.params["nb_power"])
        return super().dual_model._replace(naive_bayes=scales)


class NbSvm(Svm):
    name = "nb-svm"
    description = (
        "a linear support vector machine with naive Bayes weights (after Wang and Manning 2012: for each class, every"
        " feature is scaled by how well it marks that class, namely by |ln(p / q)| to some power, where p and q are "
        "its add-one smoothed document frequencies inside and outside the class)"
    )
    member_type = NbSvmMember
    parameters = {**Svm.parameters, "nb_power": Parameter(Range(0.25, 1.0), limit=4)}  # noqa: RUF012
    init_space = {**Svm.init_space, "C": {"low": 0.03, "high": 3, "log": True}}  # noqa: RUF012
    portfolio = portfolio_table(
        ("char_ngrams", "word_ngrams", "lowercase", "C", "class_weight", "nb_power"),
        (4, 1, "all", 0.3, "balanced", 0.25),
        (3, 1, "all", 1, "balanced", 0.25),
        (6, 1, "all", 0.3, "balanced", 1),
        (3, 2, "words", 3, "none", 0.25),
    )
    path_parameters = ()  # Trials seldom share their `nb_power`, so each starts from similar earlier ones instead.

    def naive_bayes(self, train: TrainSet, one_vs_rest: OneVsRest, rows: Rows, params: Params) -> NaiveBayes:
        return NaiveBayes.fit(rows, train.rows, one_vs_rest.in_class, params["nb_power"])

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        plain = super().memory(cv, trials)
        return plain._replace(worker_bytes=1.5 * plain.worker_bytes)


class IndependentNbSvm(NbSvm, IndependentSvm):
    """One `nb-svm` for each target, each tuned by itself."""

    name = "nb-svm-independent"
