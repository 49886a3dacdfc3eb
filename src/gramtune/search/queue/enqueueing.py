"""Parameters that a user wants tried first: checking them, and putting them in a study's queue."""

from collections.abc import Mapping, Sequence
from typing import Any

from optuna.trial import TrialState, create_trial
from sqlalchemy import Connection

from gramtune.runtime.errors import InputError, suggestion
from gramtune.search.definition import VariantSearch
from gramtune.search.storage import queries
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.studyfile.space import Choice, Params, Space
from gramtune.variants.base import Variant
from gramtune.variants.registry import all_variants


def in_space(space: Space, given: Mapping[str, Any]) -> Params:
    """The values with the types that the space gives them. Raises an `InputError` for a value outside the space."""
    params = {}
    for name, value in given.items():
        if name not in space:
            raise InputError(f"there is no parameter `{name}`. {suggestion(name, space)}")
        dimension = space[name]
        if value not in dimension:
            raise InputError(f"`{name}` is {value!r}, outside its space of {dimension}.")
        if isinstance(dimension, Choice):
            params[name] = dimension.values[dimension.values.index(value)]
        else:
            params[name] = int(value) if dimension.integer else float(value)
    return params


def enqueued_for(search: VariantSearch, tables: Sequence[Params], siblings: Sequence[Variant]) -> list[Params]:
    """What a study file's `[[enqueue]]` tables ask of one variant. As in `[space]`, it skips its `siblings`' keys."""
    variant = search.variant
    space = search.cv.space
    defaults = {name: parameter.default for name, parameter in variant.parameters.items()}
    of_others = {name for sibling in siblings for name in sibling.parameters} - set(defaults)
    wanted = []
    for number, table in enumerate(tables, 1):
        where = f"[[enqueue]] table {number}"
        given = dict(table)
        # `variant = "…"` keeps a table to one variant, unless a user's variant has a parameter of that name.
        only = None if "variant" in defaults else given.pop("variant", None)
        if only is not None and str(only) not in all_variants():
            raise InputError(f"{where}: there is no variant {only!r}. {suggestion(str(only), all_variants())}")
        if only not in (None, variant.name):
            continue
        if not only:
            given = {name: value for name, value in given.items() if name not in of_others}
        try:
            params = in_space(defaults | space, given)
        except InputError as error:
            raise InputError(
                f"{where}, for `{variant.name}`: {error} Change that table or [space]. If the table is meant for "
                'another variant, add `variant = "NAME"` to it.'
            ) from None
        params = {name: value for name, value in params.items() if name in space}
        if params:
            wanted.append(params)
    return wanted


def enqueue_once(database: Database, study: StoredStudy, wanted: Sequence[Params]) -> None:
    """Enqueue each of the `wanted` settings that was never enqueued before, as Optuna's `enqueue_trial` does."""

    def work(connection: Connection) -> None:
        known = queries.enqueued_params(connection, study.id)
        for params in wanted:
            if params not in known:
                known.append(params)
                waiting = create_trial(state=TrialState.WAITING, system_attrs={queries.ENQUEUED_PARAMS: params})
                database.storage.create_new_trial(study.id, waiting)

    if wanted:
        database.write(work, lock=study.id)
