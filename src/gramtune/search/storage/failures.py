"""What a database's error means: whether waiting can help, and what to tell the user."""

import shutil
from enum import Enum
from typing import NamedTuple

from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import DBAPIError, InternalError, InvalidRequestError, OperationalError

from gramtune.search.storage.address import Address

_SAFE = "Trials that were stored are safe."
_CHECK = "Check --storage, and that the database is running and you have access."
_NEARLY_NO_BYTES = 2**20


class Kind(Enum):
    """The value is the advice that ends the message."""

    TEMPORARY = f"{_CHECK} {_SAFE}"
    FULL = f"Its disk is full; free some space and run the same command again. {_SAFE}"
    DAMAGED = "It is damaged, or is not a database. Restore a backup, or start anew with another --storage."
    READ_ONLY = "Check --storage, and that you may write to the file and its folder."
    OTHER = _CHECK


# The first code that starts an error's SQLSTATE, or the name of its SQLite result code, decides.
_KINDS = {
    "53100": Kind.FULL,
    "XX001": Kind.DAMAGED,  # a table
    "XX002": Kind.DAMAGED,  # an index
    "08": Kind.TEMPORARY,  # The connection broke. PgBouncer's own errors are of this class too.
    "25P03": Kind.TEMPORARY,  # This worker was frozen, and the server ended its transaction.
    "40": Kind.TEMPORARY,  # a deadlock, or another conflict of transactions
    "53": Kind.TEMPORARY,  # The server is out of memory or connections.
    "55P03": Kind.TEMPORARY,  # The wait for a lock timed out.
    "57": Kind.TEMPORARY,  # The server is restarting, or has cancelled the statement.
    "SQLITE_BUSY": Kind.TEMPORARY,
    "SQLITE_LOCKED": Kind.TEMPORARY,
    "SQLITE_FULL": Kind.FULL,
    "SQLITE_CORRUPT": Kind.DAMAGED,
    "SQLITE_NOTADB": Kind.DAMAGED,
    "SQLITE_READONLY": Kind.READ_ONLY,
    "SQLITE_CANTOPEN": Kind.READ_ONLY,
}
# A failure to connect carries no SQLSTATE, so only the words of PostgreSQL or PgBouncer tell a refusal from an outage.
_REFUSALS = (
    "authentication",
    "does not exist",
    "no password",
    "no such database",
    "not permitted to log in",
    "permission denied",
    "pg_hba.conf",
    "unsupported startup parameter",
)


class Failure(NamedTuple):
    kind: Kind
    reason: str


def diagnose(error: DBAPIError | StorageInternalError, address: Address) -> Failure:
    """Classify an error by the driver's own, which SQLAlchemy's error wraps, as Optuna's wraps that in turn."""
    cause = error.__cause__ if isinstance(error, StorageInternalError) else error
    original = getattr(cause, "orig", cause)
    reason = address.redact(str(original).strip().split("\n")[0])
    code = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", None)
    if code:
        # SQLite says "disk I/O error" if the disk has no room for the index of its write-ahead log.
        if address.file and code.startswith("SQLITE_IOERR"):
            is_full = address.file.exists() and shutil.disk_usage(address.file).free < _NEARLY_NO_BYTES
            return Failure(Kind.FULL if is_full else Kind.OTHER, reason)
        for start, kind in _KINDS.items():
            if code.startswith(start):
                return Failure(kind, reason)
        return Failure(Kind.OTHER, reason)
    # SQLAlchemy raises an InvalidRequestError when a transaction is used after its connection was lost.
    # psycopg raises an InternalError without a SQLSTATE if the server shuts down just after BEGIN or COMMIT.
    signs_of_loss = OperationalError | InvalidRequestError | InternalError
    lost = isinstance(cause, signs_of_loss) or getattr(cause, "connection_invalidated", False)
    refused = any(words in reason.lower() for words in _REFUSALS)
    return Failure(Kind.TEMPORARY if lost and not refused and not address.file else Kind.OTHER, reason)
