"""`--from`: starting a study with the finished trials of an older one that had another space."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from optuna.trial import FrozenTrial, create_trial
from sqlalchemy import Connection

from gramtune.runtime.errors import InputError, quoted, suggestion
from gramtune.search.definition import VariantSearch, differences, problem_digest
from gramtune.search.sampling import distributions
from gramtune.search.storage.batches import add_trials
from gramtune.search.storage.queries import StoredStudy
from gramtune.search.storage.trials import StudyTrials
from gramtune.studyfile.space import Parameter, Params, fixed_defaults, is_inside
from gramtune.variants.cross_validation import TrialResult


class Copied(NamedTuple):
    """How many `trials` a new Optuna study got, and how many of them lie `outside` its space."""

    trials: int
    outside: int


def sources(old_name: str, searches: Sequence[VariantSearch], stored: Sequence[StoredStudy]) -> dict[str, StoredStudy]:
    """The old study for each of the searches' studies that is yet to be made, by the new name."""
    ours = {study.name: study for study in stored if study.made_by_gramtune}
    new_name = searches[0].name
    if old_name == new_name:
        raise InputError(f"--from starts a new study, so give it another name than {old_name!r} with --name.")
    found = {}
    started_before = False
    searches_by_study = {name: search for search in searches for name in search.study_names.values()}
    for name, search in searches_by_study.items():
        old = ours.get(old_name + name.removeprefix(new_name))
        if name in ours and ours[name].attributes.get("from") == old_name:
            started_before = True
        elif old and name in ours:
            raise InputError(f"The study {name!r} exists, and did not start from {old_name!r}; choose another --name.")
        elif old:
            _check_comparable(old, search)
            found[name] = old
    if not found and not started_before:
        names = {name.partition("/")[0] for name in ours}
        if old_name in names:
            raise InputError(f"The study {old_name!r} has none of this study's variants, so --from can copy nothing.")
        raise InputError(f"--from: there is no study {old_name!r}. {suggestion(old_name, names) if names else ''}")
    return found


def _check_comparable(old: StoredStudy, search: VariantSearch) -> None:
    same_space = old.definition | {"space": search.definition["space"]}
    if changes := differences(same_space, search.definition, search.variant.parameters):
        raise InputError(
            f"The trials of {old.name!r} cannot be compared with this study's: {'; '.join(changes)}. "
            "Only `[space]` may differ. Undo the rest, or leave --from out."
        )
    implied = fixed_defaults(search.variant.parameters)
    unshared = (old.space.keys() ^ search.cv.space.keys()) - implied.keys()
    if unshared:
        raise InputError(
            f"Only one of {old.name!r} and this study has the parameters {quoted(sorted(unshared))}, "
            "so they cannot share trials. Leave --from out."
        )


def copy_trials(connection: Connection, old: StoredStudy, search: VariantSearch, name: str, study_id: int) -> Copied:
    parameters = search.variant.parameters
    trials = []
    for trial in sorted(StudyTrials(old).refresh(connection).finished, key=lambda trial: trial.slot):
        params = fixed_defaults(parameters) | trial.params
        if _are_allowed(params, parameters):
            trials.append(trial._replace(params=params))
    digest = problem_digest(name, search.definition)
    add_trials(connection, study_id, [_as_optuna_trial(trial, search, digest) for trial in trials])
    return Copied(len(trials), sum(not is_inside(search.cv.space, trial.params) for trial in trials))


def _are_allowed(params: Params, parameters: Mapping[str, Parameter]) -> bool:
    """Whether the variant still knows every value. A user's variant may have lost an object from its list."""
    for name, parameter in parameters.items():
        if parameter.allowed and name in params and params[name] not in parameter.allowed:
            return False
    return True


def _as_optuna_trial(trial: TrialResult, search: VariantSearch, digest: str) -> FrozenTrial:
    """The copy of a trial. Optuna can hold only values inside the new distributions, so `all_params` has them all."""
    space = search.cv.space
    inside = {name: part for name, part in distributions(space).items() if trial.params.get(name) in space[name]}
    attributes: dict[str, object] = {
        "origin": "copied",
        "fold_scores": trial.fold_scores,
        "all_params": trial.params,
        "problem_digest": digest,
    }
    if trial.ngrams is not None:
        attributes["ngrams"] = trial.ngrams
    if not trial.converged:
        attributes["converged"] = False
    copy = create_trial(
        value=trial.score,
        params={name: trial.params[name] for name in inside},
        distributions=inside,
        user_attrs=attributes,
    )
    copy.datetime_start = (copy.datetime_complete or datetime.now()) - timedelta(seconds=trial.seconds)
    return copy
