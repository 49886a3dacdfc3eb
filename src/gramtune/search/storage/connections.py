"""How gramtune's engine and Optuna's connect. An option in the URL wins over its default here."""

from typing import Any

from gramtune.search.storage.address import Address

_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"


def engine_options(address: Address, busy_seconds: float, idle_seconds: float) -> dict[str, Any]:
    """The arguments of `sqlalchemy.create_engine`.

    Args:
        busy_seconds: how long SQLite waits for its lock.
        idle_seconds: how long PostgreSQL lets a frozen worker keep its transaction, and with it the lock.
    """
    return _sqlite(address, busy_seconds) if address.file else _postgresql(address, idle_seconds)


def _sqlite(address: Address, busy_seconds: float) -> dict[str, Any]:
    def configure(connection: Any, *_: Any) -> None:
        connection.execute("PRAGMA synchronous=NORMAL")

    return {"connect_args": _unless_in_url(address, timeout=busy_seconds), "pool_events": [(configure, "connect")]}


def _postgresql(address: Address, idle_seconds: float) -> dict[str, Any]:
    """PgBouncer may give each transaction another session, so no setting or prepared statement may outlive one."""
    # Optuna stores heartbeats without a time zone, so all workers use UTC, whatever their URLs say.
    settings = "SET LOCAL TIME ZONE 'UTC'"
    if _IDLE_TIMEOUT not in str(address.url.query.get("options")).lower().replace("-", "_"):
        settings += f"; SET LOCAL {_IDLE_TIMEOUT} = {round(1000 * idle_seconds)}"

    def configure(connection: Any, *_: Any) -> None:
        connection.execute(settings)

    # Without a client encoding, psycopg returns the texts of a SQL_ASCII database as bytes.
    defaults = _unless_in_url(
        address, connect_timeout=5, keepalives_idle=20, tcp_user_timeout=30_000, client_encoding="utf8"
    )
    return {
        "connect_args": defaults | {"prepare_threshold": None},
        # Both gramtune and Optuna check a connection out of the pool for one transaction at a time.
        "pool_events": [(configure, "checkout")],
        # At a stricter level, a transaction would read the state from before it won the lock.
        "isolation_level": "READ COMMITTED",
    }


def _unless_in_url(address: Address, **defaults: object) -> dict[str, object]:
    return {key: value for key, value in defaults.items() if key not in address.url.query}
