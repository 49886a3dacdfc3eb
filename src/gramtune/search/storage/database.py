"""Transactions on Optuna's database that are exclusive, atomic, and wait out an outage.

The lock lives and dies with the transaction: SQLite's write lock, or a PostgreSQL advisory lock. Optuna's
writes are made to join that transaction, so a worker that dies or loses its lock has written nothing.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import optuna
import sqlalchemy
from filelock import FileLock
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from gramtune.console import duration, notice
from gramtune.runtime.errors import GramtuneError, InputError
from gramtune.search.storage.address import Address
from gramtune.search.storage.failures import Kind, diagnose
from gramtune.search.storage.snapshot import Snapshot

_Result = TypeVar("_Result")
_LOCK_SPACE = 0x6772616D  # "gram"; the second key is a study's id, 0 for the list of studies, or -1 for the tables
_FIRST_CONTACT_SECONDS = 10


def _seconds_setting(name: str, default: float) -> float:
    try:
        seconds = float(os.environ.get(name) or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 10**6:
        raise InputError(f"{name} must be a number of seconds above 0, such as {default}.")
    return seconds


@contextmanager
def optuna_quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Database:
    """A database that may not exist yet, or be down for a while.

    Attributes:
        grace: how many seconds a running trial's heartbeat may be silent before the trial counts as lost.
        patience: how many seconds to keep retrying while the database is down or locked.
        histories: the trials that `catalogue` has read, by their study's id and time of creation.
        steady_since: when this process last came back from an outage or a long wait, by `time.monotonic`.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        self.grace = _seconds_setting("GRAMTUNE_GRACE", 30)
        self.patience = _seconds_setting("GRAMTUNE_PATIENCE", 600)
        self.steady_since = -math.inf
        self.histories: dict[tuple[int, str], Any] = {}
        self._reached = False
        self._snapshot: Snapshot | None = None
        try:
            self._engine = sqlalchemy.create_engine(address.url, **self._engine_options(busy_seconds=1))
        except ImportError:
            raise InputError("PostgreSQL needs the extra `postgres`; run `pip install 'psycopg[binary]'`.") from None

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()
        if self._snapshot:
            self._snapshot.close()

    def exists(self) -> bool:
        if self.address.file and not self.address.file.exists():
            return False
        return self.read(lambda connection: sqlalchemy.inspect(connection).has_table("alembic_version"))

    @cached_property
    def storage(self) -> RDBStorage:
        """Optuna's storage. Asking for it creates its tables if they are missing."""
        return self.new_storage(poolclass=NullPool)

    def new_storage(self, **pool_options: Any) -> RDBStorage:
        def create() -> RDBStorage:
            try:
                return RDBStorage(self.address.for_optuna, self._engine_options(busy_seconds=60) | pool_options)
            except RuntimeError as error:  # The schema is another Optuna version's, and its message gives the fix.
                raise InputError(self.address.redact(str(error))) from None

        def create_file() -> RDBStorage:
            with FileLock(f"{self.address.file}.lock"):
                with self._engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                return create()

        def create_unless_locked(connection: Connection) -> RDBStorage | None:
            won = connection.scalar(text("SELECT pg_try_advisory_xact_lock(:space, -1)"), {"space": _LOCK_SPACE})
            return create() if won else None

        def create_on_server() -> RDBStorage:
            # Optuna opens two more connections here. Workers that queued for the lock could take up all of
            # PgBouncer's, and the lock's holder would wait for them in turn. So they let go and ask again.
            while True:
                storage = self._transact(create_unless_locked, lock=None)
                if storage:
                    return storage
                time.sleep(0.1)

        return self._with_retries(create_file if self.address.file else create_on_server)

    def read(self, work: Callable[[Connection], _Result]) -> _Result:
        """Run `work` in a transaction without a lock. A SQLite file in a read-only folder is read from a copy."""

        def attempt() -> _Result:
            try:
                return self._transact(work, lock=None)
            except DBAPIError as error:
                file = self.address.file
                if not (file and file.is_file() and diagnose(error, self.address).kind is Kind.READ_ONLY):
                    raise
            self._snapshot = self._snapshot or Snapshot(file)
            with self._snapshot.current().connect() as connection:
                return work(connection)

        return self._with_retries(attempt)

    def write(self, work: Callable[[Connection], _Result], lock: int = 0, shared: bool = False) -> _Result:
        """Run `work` under the lock, with `storage` in the same transaction. It may be run more than once.

        On PostgreSQL, several transactions may hold a `shared` lock at once, while they keep out an exclusive one.
        """
        sessions = self.storage.scoped_session

        def joined(connection: Connection) -> _Result:
            sessions.registry.set(Session(connection, join_transaction_mode="rollback_only", autoflush=False))
            try:
                with optuna_quiet():
                    return work(connection)
            finally:
                sessions.registry.clear()

        return self._with_retries(lambda: self._transact(joined, lock, shared))

    def _transact(self, work: Callable[[Connection], _Result], lock: int | None, shared: bool = False) -> _Result:
        started = time.monotonic()
        with self._engine.begin() as connection:
            self._reached = True
            if self.address.file:
                connection.exec_driver_sql("BEGIN" if lock is None else "BEGIN IMMEDIATE")
            elif lock is not None:
                take_lock = text(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(:space, :key)")
                connection.execute(take_lock, {"space": _LOCK_SPACE, "key": lock})
            if time.monotonic() - started > self.grace / 3:
                self.steady_since = time.monotonic()
            return work(connection)

    def _with_retries(self, attempt: Callable[[], _Result]) -> _Result:
        first_failure = None
        notified = False
        while True:
            try:
                return attempt()
            except (DBAPIError, StorageInternalError) as error:
                kind, reason = diagnose(error, self.address)
            temporary = kind is Kind.TEMPORARY
            first_failure = first_failure or time.monotonic()
            waited = time.monotonic() - first_failure
            first_contact = not self._reached and not self.address.file
            patience = min(self.patience, _FIRST_CONTACT_SECONDS) if first_contact else self.patience
            if not temporary or waited > patience:
                error_type = GramtuneError if self._reached and temporary else InputError
                raise error_type(f"The database {self.address} cannot be used: {reason}. {kind.value}")
            if waited > 3 and not notified:
                notice(f"Waiting up to {duration(patience)} for the database {self.address}: {reason}")
                notified = True
            if waited > self.grace / 3 or not self.address.file:
                self.steady_since = time.monotonic()
            time.sleep(0.05 if self.address.file else 0.5)

    def _engine_options(self, busy_seconds: float) -> dict[str, Any]:
        return self.address.engine_options(busy_seconds, idle_seconds=max(self.grace / 2, 2))
