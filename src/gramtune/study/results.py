"""Which results a command makes of the trials in the database."""

from collections.abc import Sequence
from dataclasses import replace

from gramtune.plan.applying import adaptation
from gramtune.plan.making import make_plan, unusable_trials_warning
from gramtune.plan.plan import Plan, VariantPlan
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import GramtuneError, InputError, WarningLog
from gramtune.search.definition import VariantSearch, inner_name
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.study.provenance import variants_added_to_blend
from gramtune.study.refit import has_outgrown_search
from gramtune.tasks.regression import Regression
from gramtune.training.blend import Blend
from gramtune.training.candidates import SHORTEST_SHORTLIST
from gramtune.training.distillation import Distilled, texts_to_distil_on
from gramtune.training.recipe import Result
from gramtune.training.select import Selection, select
from gramtune.training.top_trials import TopTrials
from gramtune.variants.registry import BLEND, all_variants

_ROWS_OF_A_LARGE_REFIT = 2000


def plan_stored_trials(settings: Settings, keeps_added_variants: bool = False, refit: bool = False) -> Plan:
    """The plan of a command that builds on the stored trials, and does not search.

    Args:
        keeps_added_variants: whether a blend keeps the unlisted variants that an earlier --variant added to it.
        refit: whether the stored trials may serve rows that have changed since the search.
    """
    stored = list(settings.stored_definitions)
    if settings.file.blend:
        variants = settings.named_variants
        further = []
        if keeps_added_variants:
            with settings.options.database() as database:
                further = variants_added_to_blend(settings.outputs, database)
    else:
        variants = [variant for variant in settings.variants if variant.name in stored]
        further = [] if settings.options.variants else [name for name in stored if name in all_variants()]
    unlisted = [name for name in further if name not in [variant.name for variant in variants]]
    if not unlisted and not any(variant.name in stored for variant in settings.variants):
        raise _no_trials_error(settings)
    return make_plan(settings, variants=variants, unlisted=unlisted, refit=refit)


def _no_trials_error(settings: Settings) -> InputError:
    return InputError(
        f"The study {settings.name!r} has no finished trials to build on in {settings.options.address}. "
        f"Search first with: {settings.command('run')}"
    )


class ResultBuilder:
    """Reads the finished trials of a plan's variants, and says which models to fit of them. It fits nothing."""

    def __init__(self, plan: Plan, database: Database, log: WarningLog) -> None:
        self._plan = plan
        self._settings = plan.settings
        self._database = database
        self._log = log

    def results(self, variant_names: Sequence[str]) -> list[Result]:
        """Each variant's ensemble; or, with `blend = true`, those that --variant names and then the blend."""
        if not self._settings.file.blend:
            return [self.top_trials(name) for name in variant_names]
        ensembles = [self.top_trials(name) for name in variant_names if name in self._settings.options.variants]
        return [*ensembles, self.blend()]

    def variants_with_trials(self) -> list[str]:
        """The command's variants that have finished trials, in the order in which their studies were created."""
        settings = self._settings
        wanted = [variant.name for variant in settings.variants] if settings.file.blend else self._plan.variants
        names = [name for name in settings.stored_definitions if name in wanted and self._has_trials(name)]
        if not names:
            raise _no_trials_error(settings)
        return names

    def top_trials(self, variant_name: str) -> TopTrials:
        file = self._settings.file
        search = self._plan.variants[variant_name].search
        selection = self._select(variant_name)
        adapt = adaptation(file, search.variant, search.cv.data)
        require: dict[str, float] = dict(file.require.items())
        return TopTrials(variant_name, selection.search, [selection], file.ensemble, require=require, adapt=adapt)

    def blend(self, slots: int | None = None) -> Blend:
        """The blend of the plan's variants that have finished trials. With `slots`, later trials are left out."""
        file = self._settings.file
        names = [name for name in self._plan.variants if self._has_trials(name)]
        if not names:
            command = self._settings.command("run")
            raise InputError(f"There are no finished trials to blend. Search first with: {command}")
        left_out = [variant.name for variant in self._settings.named_variants if variant.name not in names]
        if left_out:
            self._log.add(f"The blend leaves out the variants with no finished trial yet: {', '.join(left_out)}.")

        main = self._main_of(names)
        selections = [self._select(name, slots) for name in names if self._can_blend(name, main.search)]
        is_iterative = adaptation(file, main.search.variant, main.search.cv.data) == "iterative"
        blend = Blend(
            BLEND,
            main.final,
            selections,
            main.search.cv.task.output_names,
            main.final.fitters,
            require=dict(file.require.items()),
            adapt="iterative" if is_iterative else False,
        )
        if has_outgrown_search(main.final):
            # The trials' scores on so few rows say little about the rows of today, so the blend chooses among more.
            blend = replace(blend, candidates_per_study=SHORTEST_SHORTLIST)
        elif main.final.searched_rows and len(main.final.cv.corpus) >= _ROWS_OF_A_LARGE_REFIT:
            # Scoring the candidates on the new folds is most of a large refit's time, and each study's best adds the
            # most. With few rows the others cost little, and without them the refit can be worse than the old model.
            blend = replace(blend, candidates_per_study=1)
        if file.distil:
            texts = texts_to_distil_on(main.final.cv.data.dataset)
            return Distilled(**vars(blend), texts=texts, student_fitters=blend.fitters)
        return blend

    def _main_of(self, names: Sequence[str]) -> VariantPlan:
        """The plan's main variant, unless no variant of its task has trials."""
        variants = self._plan.variants
        main = variants[self._plan.main_variant]
        if any(variants[name].search.cv.task == main.search.cv.task for name in names):
            return main
        return variants[names[0]]

    def _has_trials(self, variant_name: str) -> bool:
        """Raises an `InputError` if the stored study has changed, unless nobody has named the variant."""
        search = self._plan.variants[variant_name].search
        try:
            studies = catalogue.find(search, catalogue.all_studies(self._database), self._settings.remedies)
        except InputError as error:
            if any(variant.name == variant_name for variant in self._settings.named_variants):
                raise
            self._log.add(unusable_trials_warning(variant_name, error))
            return False
        return bool(studies) and all(catalogue.counts(self._database, study).finished for study in studies.values())

    def _can_blend(self, variant_name: str, main: VariantSearch) -> bool:
        """Classes and numbers mix only where each class stands for one value of the numeric target."""
        tasks = [self._plan.variants[variant_name].search.cv.task, main.cv.task]
        is_rescaled = any(isinstance(task, Regression) and (task.summed or task.standardized) for task in tasks)
        if tasks[0] == tasks[1] or not is_rescaled:
            return True
        self._log.add(
            f"The blend leaves out `{variant_name}`: a model of classes cannot be blended with one of summed or "
            "standardised numbers."
        )
        return False

    def _select(self, variant_name: str, slots: int | None = None) -> Selection:
        planned = self._plan.variants[variant_name]
        with self._log.capture():
            outer = select(planned.search, self._database, self._settings.remedies, slots)
        if len(outer.records) < len(planned.search.study_names) or not all(
            record.trials for record in outer.records.values()
        ):
            raise GramtuneError(
                f"`{variant_name}` has no finished trials any more. They may have been deleted while this command ran."
            )
        return replace(outer, search=planned.final, inner=self._nested_selections(planned, outer))

    def _nested_selections(self, planned: VariantPlan, outer: Selection) -> list[Selection]:
        """The trials of each fold's nested search, or none unless all of those have kept up with the outer search."""
        search = planned.search
        name = search.variant.name
        if search.searched_rows or not catalogue.studies_under(self._database, f"{inner_name(search.name, 0)}/{name}"):
            return []
        selections = []
        for nested in planned.nested_searches():
            selection = select(nested, self._database, self._settings.remedies, outer.ended)
            records = selection.records.values()
            is_behind = any(record.ended < outer.ended and not record.tried_all for record in records)
            if is_behind or not records or not all(record.trials for record in records):
                command = self._settings.command("run", "--nested")
                self._log.add(
                    f"The nested `{name}` search is behind the main search, so there is no nested score. Finish it "
                    f"with: {command}"
                )
                return []
            selections.append(selection)
        if any(record.added for record in outer.records.values()):
            self._log.add(f"The nested score of `{name}` leaves out the trials added on top of its budget.")
        return selections
