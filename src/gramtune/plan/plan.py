"""The plan of a command: all that follows from a study's settings and its data, before any trial runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gramtune.data.dataset import Dataset
from gramtune.plan.history import RowHistory
from gramtune.plan.settings import Settings
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.search.definition import VariantSearch, inner_name
from gramtune.tasks.splitting import StudyData


@dataclass(frozen=True)
class VariantPlan:
    """How one variant is searched and fitted.

    Attributes:
        search: what its trials are scored on.
        final: what its final model is fitted on. It differs from `search` only with a `holdout` beside a test file:
            the held-out rows then stay out of the search, but the model learns from them.
        held_out: the mask of the rows of train that `holdout` takes.
        dividing: the data from which the folds were drawn. All variants of a blend share their folds, so this may be
            another variant's data. The folds of the nested searches are drawn from it too.
    """

    search: VariantSearch
    final: VariantSearch
    held_out: Array
    dividing: StudyData

    def nested_searches(self) -> list[VariantSearch]:
        """The same search inside each fold's training part."""
        cv = self.search.cv
        if cv.data.on_dev:
            raise InputError(
                '--nested repeats the search inside each fold, and `validation = "dev"` has no folds. Leave --nested '
                "out, and use the test score as the unbiased estimate."
            )
        searches = []
        for fold in range(cv.data.fold_count):
            data = cv.data.without_fold(fold, self.dividing.inner_folds(fold, cv.seed))
            searches.append(replace(self.search, name=inner_name(self.search.name, fold), cv=replace(cv, data=data)))
        return searches


@dataclass(frozen=True)
class Plan:
    """What a command works on. `make_plan` checks all the input, so mistakes show before anything is stored.

    Attributes:
        variants: by name, each variant that the command searches or builds a model of.
        main_variant: the name of the variant that gives the blend its task and metric.
        whole: the rows as they were read, before any holdout.
        history: the rows of the study's latest result, if it has one.
        is_refit: whether the stored trials serve other rows than those that they were scored on.
        warnings: those that were raised while the plan was made.
    """

    settings: Settings
    variants: Mapping[str, VariantPlan]
    main_variant: str
    whole: Dataset
    history: RowHistory | None
    is_refit: bool
    warnings: Sequence[str]

    @property
    def searches(self) -> list[VariantSearch]:
        """The searches of the variants that the command works on. A blend may also draw on others."""
        names = [variant.name for variant in self.settings.variants]
        return [self.variants[name].search for name in names if name in self.variants]

    def renamed(self, name: str) -> "Plan":
        """The same plan for a study of another name."""
        settings = replace(self.settings, file=self.settings.file.model_copy(update={"name": name}))
        variants = {}
        for key, planned in self.variants.items():
            search = replace(planned.search, name=name)
            final = search if planned.final is planned.search else replace(planned.final, name=name)
            variants[key] = replace(planned, search=search, final=final)
        return replace(self, settings=settings, variants=variants)
