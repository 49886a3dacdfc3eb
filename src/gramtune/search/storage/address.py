"""Where the database is, in a form that is safe to print, and how to connect to it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from gramtune.runtime.errors import InputError

_SCHEME = re.compile(r"(\w+)(\+\w+)?://")
_SUPPORTED = (
    "gramtune keeps its trials only in SQLite or PostgreSQL, because its workers need their locks. Optuna's journal "
    "storage and MySQL are not supported. The storage must be a URL like sqlite:///studies.db or "
    "postgresql://user@host/database. To use any other storage, run `gramtune.objective` in an Optuna study of your "
    "own."
)
_SECRET_KEYS = ("password", "sslpassword")
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"
# Without a client encoding, psycopg returns the texts of a SQL_ASCII database as bytes.
_SERVER_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 20, "tcp_user_timeout": 30_000, "client_encoding": "utf8"}


@dataclass(frozen=True, repr=False)
class Address:
    url: URL

    @classmethod
    def parse(cls, storage: str | None, out: Path) -> "Address":
        if not storage:
            return cls(URL.create("sqlite", database=str(out / "studies.db")))
        if not isinstance(storage, str | URL):
            raise InputError(f"The storage is a {type(storage).__name__} object, and not a URL. {_SUPPORTED}")
        # No message repeats `storage`: in a malformed URL the password could be anywhere.
        try:
            url = make_url(storage)
        except (ArgumentError, ValueError):
            url = None
        scheme = _SCHEME.match(str(storage))
        backend = scheme[1] if scheme else None
        if backend == "sqlite":
            if url and _sqlite_path(url) not in ("", ":memory:") and not url.host:
                return cls(url)
            raise InputError("A SQLite storage must be a URL that names a file, such as sqlite:///studies.db.")
        if backend in ("postgresql", "postgres"):
            if url and "@" not in f"{url.host}{url.database}":
                return cls(url.set(drivername="postgresql+psycopg"))
            raise InputError(
                "A PostgreSQL storage must be a URL like postgresql://user@host/database. "
                "In a password, write @ as %40 and / as %2F."
            )
        problem = f"is a {backend} URL, which is not supported" if backend else "is not a database's URL"
        raise InputError(f"The storage {problem}. {_SUPPORTED}")

    def __str__(self) -> str:
        """The URL without its password."""
        url = self.url.difference_update_query(_SECRET_KEYS)
        public = URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database, url.query)
        return public.render_as_string()

    @property
    def file(self) -> Path | None:
        """The file of a SQLite database."""
        return Path(_sqlite_path(self.url)) if self.url.get_backend_name() == "sqlite" else None

    @property
    def secrets(self) -> list[str]:
        values = [self.url.password, *(self.url.query.get(key) for key in _SECRET_KEYS)]
        return [str(secret) for secret in values if secret]

    @property
    def for_optuna(self) -> str:
        """The URL with its braces doubled, because Optuna passes it through `str.format`."""
        url = self.url
        if self.file and "?" in str(url.database):  # Before 2.1, SQLAlchemy reads that as the start of the options.
            url = url.set(database=f"file:{quote(self.file.as_posix())}").update_query_dict({"uri": "true"})
        return url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return text

    def engine_options(self, busy_seconds: float, idle_seconds: float) -> dict[str, Any]:
        """The arguments of `sqlalchemy.create_engine`. An option in the URL wins over its default here.

        SQLite waits `busy_seconds` for its lock. PostgreSQL ends a frozen worker's transaction after `idle_seconds`.
        """
        if self.file:
            return {
                "connect_args": self._unless_in_url(timeout=busy_seconds),
                "pool_events": [(lambda connection, *_: connection.execute("PRAGMA synchronous=NORMAL"), "connect")],
            }
        # PgBouncer may give each transaction another session, so no setting or prepared statement may outlive one.
        # Optuna stores heartbeats without a time zone, so all workers use UTC, whatever their URLs say.
        settings = "SET LOCAL TIME ZONE 'UTC'"
        if _IDLE_TIMEOUT not in str(self.url.query.get("options")).lower().replace("-", "_"):
            settings += f"; SET LOCAL {_IDLE_TIMEOUT} = {round(1000 * idle_seconds)}"
        return {
            "connect_args": self._unless_in_url(**_SERVER_DEFAULTS) | {"prepare_threshold": None},
            # Both gramtune and Optuna check a connection out of the pool for one transaction at a time.
            "pool_events": [(lambda connection, *_: connection.execute(settings), "checkout")],
            # At a stricter level, a transaction would read the state from before it won the lock.
            "isolation_level": "READ COMMITTED",
        }

    def _unless_in_url(self, **defaults: object) -> dict[str, object]:
        return {key: value for key, value in defaults.items() if key not in self.url.query}


def _sqlite_path(url: URL) -> str:
    """With `uri=true`, SQLite reads a name that starts with `file:` as a URI."""
    name = url.database or ""
    if not name.startswith("file:") or str(url.query.get("uri")).lower() not in ("true", "yes", "on", "y", "t", "1"):
        return name
    return ":memory:" if url.query.get("mode") == "memory" else unquote(urlsplit(name).path)
