"""Which results a command makes of the trials in the database."""

from collections.abc import Sequence
from dataclasses import replace

from gramtune.errors import InputError
from gramtune.plan.applying import adaptation
from gramtune.search.definition import VariantSearch, inner_name
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.study.study import Study
from gramtune.tasks.regression import Regression
from gramtune.training.blend import Blend
from gramtune.training.recipe import Result
from gramtune.training.select import Selection, select
from gramtune.training.top_trials import TopTrials
from gramtune.variants.registry import BLEND, all_variants, find_variant


def results_of(
    study: Study, database: Database, searches: Sequence[VariantSearch], also_blended: Sequence[str] = ()
) -> list[Result]:
    """Each search's ensemble; or, with `blend = true`, those that --variant names and then the blend."""
    if not study.file.blend:
        return [top_trials(study, database, search) for search in searches]
    named = [search for search in searches if search.variant.name in study.options.variants]
    return [*(top_trials(study, database, search) for search in named), blend(study, database, also_blended)]


def top_trials(study: Study, database: Database, search: VariantSearch) -> TopTrials:
    selection = _select(study, database, search)
    name = search.variant.name
    adapt = adaptation(study.file, search.variant, search.cv.data)
    require: dict[str, float] = dict(study.file.require.items())
    return TopTrials(name, selection.search, [selection], study.file.ensemble, require=require, adapt=adapt)


def blend(study: Study, database: Database, also_blended: Sequence[str] = (), slots: int | None = None) -> Blend:
    """Of the listed and the requested variants that have finished trials, and those that `also_blended` names."""
    main = study.main_search()
    variants = {one.name: one for one in [*study.listed_variants, *study.variants]}
    searches = [search for search in map(study.search, variants.values()) if _has_trials(study, database, search)]
    searches += filter(None, (_unlisted(study, database, name) for name in also_blended if name not in variants))
    if not searches:
        raise InputError(f"There are no finished trials to blend. Search first with: {study.command('run')}")
    if not any(search.cv.task == main.cv.task for search in searches):
        main = searches[0]
    if left_out := [name for name in variants if name not in [search.variant.name for search in searches]]:
        study.warnings.add(f"The blend leaves out the variants with no finished trial yet: {', '.join(left_out)}.")
    selections = [_select(study, database, search, slots) for search in searches if _can_blend(study, search, main)]
    adapt = "iterative" if adaptation(study.file, main.variant, main.cv.data) == "iterative" else False
    targets = main.cv.task.output_names
    main = study.search_for_results(main)
    result = Blend(BLEND, main, selections, targets, require=dict(study.file.require.items()), adapt=adapt)
    # Scoring the candidates on the folds is most of a refit's time, and the others add little to each study's best.
    return replace(result, candidates_per_study=1) if main.searched_rows else result


def searches_with_trials(study: Study, database: Database) -> list[VariantSearch]:
    """Of the variants that the command names, or else of all that have a stored study."""
    wanted = {variant.name: variant for variant in study.variants}
    stored = list[VariantSearch]()
    takes_all = not study.options.variants and not study.file.blend
    for name in catalogue.stored_variants(database, study.name):
        if name in wanted:
            stored.append(study.search(wanted[name]))
        elif takes_all and name in all_variants() and (search := _unlisted(study, database, name)):
            stored.append(search)
    if not (searches := [search for search in stored if _has_trials(study, database, search)]):
        raise InputError(
            f"The study {study.name!r} has no finished trials to build on in {database.address}. "
            f"Search first with: {study.command('run')}"
        )
    return searches


def _has_trials(study: Study, database: Database, search: VariantSearch) -> bool:
    stored = catalogue.find(search, catalogue.all_studies(database), study.remedies)
    return bool(stored) and all(catalogue.counts(database, one).finished for one in stored.values())


def _unlisted(study: Study, database: Database, name: str) -> VariantSearch | None:
    """The search of a stored variant that the study file does not list, if it has trials and still suits the file."""
    try:
        search = study.search(find_variant(name))
        return search if _has_trials(study, database, search) else None
    except InputError as error:
        study.warnings.add(f"`{name}` is not in `variants`, and its stored trials are left out. {error}")
        return None


def _can_blend(study: Study, search: VariantSearch, main: VariantSearch) -> bool:
    """Classes and numbers mix only where each class stands for one value of the numeric target."""
    tasks = [search.cv.task, main.cv.task]
    is_rescaled = any(isinstance(one, Regression) and (one.summed or one.standardized) for one in tasks)
    if tasks[0] == tasks[1] or not is_rescaled:
        return True
    name = search.variant.name
    study.warnings.add(f"The blend leaves out `{name}`: classes do not mix with summed or standardised numbers.")
    return False


def _select(study: Study, database: Database, search: VariantSearch, slots: int | None = None) -> Selection:
    name = search.variant.name
    with study.warnings.capture():
        outer = select(search, database, study.remedies, slots)
    outer = replace(outer, search=study.search_for_results(search))
    if search.searched_rows or not catalogue.studies_under(database, f"{inner_name(search.name, 0)}/{name}"):
        return outer
    inner = [select(one, database, study.remedies, outer.ended) for one in study.inner_searches(search)]
    if any(one.ended < outer.ended or not all(record.trials for record in one.records.values()) for one in inner):
        study.warnings.add(f"The nested `{name}` search is behind; finish it with: {study.command('run', '--nested')}")
        return outer
    if any(record.added for record in outer.records.values()):
        study.warnings.add(f"The nested score of `{name}` leaves out the trials added on top of its budget.")
    return replace(outer, inner=inner)
