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
from gramtune.runtime.errors import GramtuneError
from gramtune.search.storage import queries
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy

_ATTRIBUTE = "final_model"
_PIECE_LENGTH = 2000  # The dashboard stores a note in pieces of so many characters.
_PATIENCE = 2.0
_MARK = re.compile(r"\n*\*\*In the final model\*\*.*")


def save_note(database: Database, study_id: int, note: str, trial_id: int | None = None) -> None:
    """Append `note` to the note of a study or a trial. An earlier mark is removed, and a user's own words stay."""
    storage = database.storage
    prefix = "dashboard:" if trial_id is None else f"dashboard:{trial_id}:"
    stored = storage.get_study_system_attrs(study_id)
    old_pieces = sum(key.startswith(f"{prefix}note_str:") for key in stored)
    old = "".join(stored[f"{prefix}note_str:{at}"] for at in range(old_pieces))
    kept = _MARK.sub("", old).strip("\n")
    body = "\n\n".join(part for part in (kept, note) if part)
    storage.set_study_system_attr(study_id, f"{prefix}note_ver", stored.get(f"{prefix}note_ver", 0) + 1)
    for at in range(max(old_pieces, len(body) // _PIECE_LENGTH + 1)):
        piece = body[at * _PIECE_LENGTH : (at + 1) * _PIECE_LENGTH]
        storage.set_study_system_attr(study_id, f"{prefix}note_str:{at}", piece)


def mark_final_model(
    database: Database, studies: Sequence[StoredStudy], result: str, weights: Mapping[str, Mapping[int, float]]
) -> None:
    """Mark the trials of the final model, whose `weights` are by study and slot.

    The model is already in place, so a database that cannot be written costs only the marks.
    """
    patience = database.patience
    database.patience = min(database.patience, _PATIENCE)
    try:
        for study in studies:
            by_slot = weights.get(study.name, {})
            slots = sorted(by_slot, key=by_slot.__getitem__, reverse=True)
            mark = {"result": result, "slots": slots, "weights": [round(by_slot[slot], 3) for slot in slots]}
            if study.made_by_gramtune and study.attributes.get(_ATTRIBUTE) != mark:
                database.write(partial(_mark, database, study, mark), lock=study.id)
    except (GramtuneError, OSError):
        notice("The database cannot be written now, so the dashboard does not mark this model's trials.")
    finally:
        database.patience = patience


def _mark(database: Database, study: StoredStudy, mark: dict[str, Any], connection: Connection) -> None:
    found = queries.studies(connection, only=study.id)
    if not found:
        return
    trials = queries.trials_by_slot(connection, study.id)
    marked_before = found[0].attributes.get(_ATTRIBUTE, {}).get("slots", ())
    for slot in trials.keys() & marked_before:
        trial_id, _ = trials[slot]
        save_note(database, study.id, "", trial_id)

    start = f"**In the final model** (`{mark['result']}`)"
    members = []
    for slot, weight in zip(mark["slots"], mark["weights"], strict=True):
        if slot in trials:
            trial_id, number = trials[slot]
            save_note(database, study.id, f"{start}, with the weight {weight:g}.", trial_id)
            members.append(f"trial {number} (weight {weight:g})")
    save_note(database, study.id, f"{start}: {', '.join(members) or 'no trial of this study'}.")
    database.storage.set_study_user_attr(study.id, _ATTRIBUTE, mark)
