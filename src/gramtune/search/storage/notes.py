"""What the dashboard shows beside the trials: notes, and which trials are in the final model.

Optuna lets nobody change a finished trial. So the marks are an attribute of its study, and the dashboard's notes, which
are kept there too. They are written as by `optuna_dashboard.save_note`, which takes long to import.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from gramtune.console import notice
from gramtune.errors import GramtuneError
from gramtune.search.storage import queries
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy

_ATTRIBUTE = "final_model"
_PIECE = 2000
_PATIENCE = 2.0
_MARK = re.compile(r"\n*\*\*In the final model\*\*.*")


def save_note(database: Database, study_id: int, note: str, trial_id: int | None = None) -> None:
    """It follows what the note holds, apart from any earlier mark, so that a user's own words stay."""
    storage = database.storage
    prefix = "dashboard:" if trial_id is None else f"dashboard:{trial_id}:"
    stored = storage.get_study_system_attrs(study_id)
    old = [
        stored[f"{prefix}note_str:{at}"] for at in range(sum(key.startswith(f"{prefix}note_str:") for key in stored))
    ]
    body = "\n\n".join(filter(None, [_MARK.sub("", "".join(old)).strip("\n"), note]))
    storage.set_study_system_attr(study_id, f"{prefix}note_ver", stored.get(f"{prefix}note_ver", 0) + 1)
    for at in range(max(len(old), len(body) // _PIECE + 1)):
        storage.set_study_system_attr(study_id, f"{prefix}note_str:{at}", body[at * _PIECE : (at + 1) * _PIECE])


def mark_final_model(
    database: Database, studies: Sequence[StoredStudy], result: str, weights: Mapping[str, Mapping[int, float]]
) -> None:
    """`weights` are by study and slot. The model is in place by now, so a refusal costs only the marks."""
    patience = database.patience
    database.patience = min(database.patience, _PATIENCE)
    try:
        for study in studies:
            own = sorted(weights.get(study.name, {}).items(), key=lambda entry: -entry[1])
            mark = {"result": result, "slots": [slot for slot, _ in own], "weights": [round(one, 3) for _, one in own]}
            if study.made_by_gramtune and study.attributes.get(_ATTRIBUTE) != mark:
                database.write(partial(_mark, database, study, mark), lock=study.id)
    except (GramtuneError, OSError):
        notice("The database cannot be written now, so the dashboard does not mark this model's trials.")
    finally:
        database.patience = patience


def _mark(database: Database, study: StoredStudy, mark: dict[str, Any], connection: Connection) -> None:
    if not (found := queries.studies(connection, only=study.id)):
        return
    trials = queries.trials_by_slot(connection, study.id)
    start = f"**In the final model** (`{mark['result']}`)"
    for slot in trials.keys() & found[0].attributes.get(_ATTRIBUTE, {}).get("slots", ()):
        save_note(database, study.id, "", trials[slot][0])
    members = [
        (*trials[slot], weight) for slot, weight in zip(mark["slots"], mark["weights"], strict=True) if slot in trials
    ]
    for trial_id, _, weight in members:
        save_note(database, study.id, f"{start}, with the weight {weight:g}.", trial_id)
    named = ", ".join(f"trial {number} (weight {weight:g})" for _, number, weight in members)
    save_note(database, study.id, f"{start}: {named or 'no trial of this study'}.")
    database.storage.set_study_user_attr(study.id, _ATTRIBUTE, mark)
