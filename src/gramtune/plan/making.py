"""Making a plan: read the data once, divide it, and build each variant's search."""

from collections.abc import Sequence
from dataclasses import replace

from gramtune.data.dataset import Dataset
from gramtune.data.readers.table import Table
from gramtune.plan.applying import ignored_keys
from gramtune.plan.datasets import DatasetReader
from gramtune.plan.division import Divider, dividing_variant
from gramtune.plan.history import RowHistory, created_at
from gramtune.plan.plan import Plan, VariantPlan
from gramtune.plan.searches import SearchBuilder
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, WarningLog, warn
from gramtune.search.definition import VariantSearch, other_rows
from gramtune.tasks.checks import tuning_warnings
from gramtune.variants.base import Variant
from gramtune.variants.registry import find_variant


def make_plan(
    settings: Settings,
    *,
    variants: Sequence[Variant] | None = None,
    unlisted: Sequence[str] = (),
    search_only: bool = False,
    refit: bool = False,
    train_tables: Sequence[Table] = (),
) -> Plan:
    """Read the data, and plan each variant. Raises an `InputError` for any mistake in the study file or the data.

    Args:
        variants: those to plan. By default the command's, and all that its blend draws on.
        unlisted: further variants with stored trials. Each is left out with a warning if it no longer suits the file.
        search_only: for a command that builds no model. It plans no final fit, and inspects no unused column.
        refit: whether the stored trials may serve rows that have changed since the search.
        train_tables: the training tables with their rows held, if the caller has already parsed them.
    """
    if variants is None:
        variants = settings.named_variants if settings.file.blend and not search_only else settings.variants
    log = WarningLog()
    with log.capture():
        reader = DatasetReader(settings, not search_only, train_tables)
        whole = reader.read(dividing_variant(settings, settings.listed_variants[0]).numeric)
        history = _history(settings, whole, refit)
        # A refitted study stays one until its rows change again.
        is_refit = refit or bool(history and history.refitted and history.is_of(whole))

        divider = Divider(settings, reader, history if is_refit else None)
        planner = _VariantPlanner(settings, divider, is_refit, search_only)
        planned = {variant.name: planner.plan(variant) for variant in variants}
        for name in unlisted:
            try:
                planned[name] = planner.plan(find_variant(name))
            except InputError as error:
                warn(unusable_trials_warning(name, error))
    return Plan(settings, planned, planner.main_variant.name, whole, history, is_refit, tuple(log.messages))


def unusable_trials_warning(variant_name: str, error: InputError) -> str:
    return f"`{variant_name}` is not in `variants`, and its stored trials are left out. {error}"


def _history(settings: Settings, whole: Dataset, refit: bool) -> RowHistory | None:
    if not settings.stored:
        return None
    history = RowHistory.load(settings.outputs, created_at(settings.stored))
    if refit and not history:
        return RowHistory.recover(settings.outputs, whole, settings.stored[0].definition["texts"])
    if history and settings.file.data.id:
        return history.without_misleading_ids(whole)
    return history


class _VariantPlanner:
    def __init__(self, settings: Settings, divider: Divider, is_refit: bool, search_only: bool) -> None:
        self._settings = settings
        self._divider = divider
        self._builder = SearchBuilder(settings, divider)
        self._is_refit = is_refit
        self._search_only = search_only
        self.main_variant = self._builder.main_variant() if settings.file.blend else settings.variants[0]

    def plan(self, variant: Variant) -> VariantPlan:
        data = self._divider.search_data(variant)
        search = self._builder.build(variant, data)
        self._check(search)
        stored = self._settings.stored_definitions.get(variant.name)
        if self._is_refit and stored and other_rows(stored, search.definition):
            search = replace(search, searched_rows=stored)

        final = search
        final_data = data if self._search_only else self._divider.final_data(variant)
        if final_data is not data:
            final = replace(self._builder.build(variant, final_data), searched_rows=search.searched_rows)
        dividing = self._divider.search_data(dividing_variant(self._settings, variant))
        return VariantPlan(search, final, self._divider.held_out(variant), dividing)

    def _check(self, search: VariantSearch) -> None:
        """Refuse a requirement that the task cannot have, and warn of keys and classes that will not work as meant."""
        settings = self._settings
        file = settings.file
        variant = search.variant
        cv = search.cv
        self._builder.tell_of_other_metric(search)
        has_own_result = not file.blend or variant.name in settings.options.variants
        if has_own_result or variant.name == self.main_variant.name:
            for required in file.require:
                cv.task.fitting.required_subjects(required)  # It refuses a kind of target that has no such subjects.
        for message in tuning_warnings(cv.data, cv.targets, cv.metric):
            warn(message)
        for message in ignored_keys(file, cv.data, variant, settings.named_variants):
            warn(message)
        if file.adapt is True and not has_own_result:
            warn(
                "`adapt = true` has no effect on the blend, only on a variant that --variant names. To adapt the "
                'blend, change it to `adapt = "iterative"`.'
            )
