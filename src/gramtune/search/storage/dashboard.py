"""optuna-dashboard on a caching storage, with threads, and read-only unless asked otherwise."""

import ipaddress
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna
import optuna_dashboard

from gramtune.runtime.errors import InputError
from gramtune.search.storage import queries
from gramtune.search.storage.database import Database

_READ_ONLY = "This dashboard is read-only. Start it with --allow-edits to change studies."
# The page answers a refused edit with "Failed to ..." and drops our reason, so a banner gives it beforehand.
# It has a strip of its own above the page's fixed bars, so that it covers nothing.
_BANNER = f"""<style>body {{ padding-top: 24px }}
    .MuiAppBar-root, .MuiDrawer-paper {{ top: 24px !important; max-height: calc(100% - 24px) }}</style>
    <div role="note" style="position: fixed; inset: 0 0 auto; z-index: 2000; height: 24px; overflow: hidden;
    font: min(13px, 2.6vw)/24px sans-serif; text-align: center; color: #663c00;
    background: #fff4e5">{_READ_ONLY}</div>"""
# The contour plot has no options. Its large dots, and the lines that it draws around each, would hide its colours.
_STYLE = """<style>#graph-contour .point { stroke: none !important; fill: orange !important; d: path("M-1-1h3v3h-3z") }
    #graph-contour .contourlines { display: none }</style>"""


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Application:
    def __init__(self, database: Database, local: bool, allow_edits: bool) -> None:
        self._database = database
        self._local = local
        self._allow_edits = allow_edits
        self._storage = database.new_storage(pool_pre_ping=True)
        self._created: dict[int, Any] = {}
        self._empty_caches()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if reason := self._refusal(environ):
            return _json_reply(start_response, "403 Forbidden", {"reason": reason})
        if environ["PATH_INFO"].startswith("/api/studies"):
            created = {study.id: study.attributes.get("created") for study in self._database.read(queries.studies)}
            # SQLite reuses the ids of deleted studies and trials, so a deletion must empty the caches.
            if not self._created.items() <= created.items():
                self._empty_caches()
            self._created = created
        if empty := self._importances_without_parameters(environ["PATH_INFO"]):
            return _json_reply(start_response, "200 OK", {"param_importances": empty})
        if environ["PATH_INFO"].startswith("/dashboard"):
            markup = _STYLE if self._allow_edits else _STYLE + _BANNER
            return _with_markup(markup, self._dashboard, environ, start_response)
        return self._dashboard(environ, start_response)

    def _empty_caches(self) -> None:
        self._cached = optuna.storages.get_storage(self._storage)
        self._dashboard: WSGIApplication = optuna_dashboard.wsgi(self._cached)

    def _importances_without_parameters(self, path: str) -> list[list[object]] | None:
        """Empty importances if the space fixes every parameter, where optuna-dashboard would divide by 0."""
        if asked := re.fullmatch(r"/api/studies/(\d+)/param_importances", path):
            study_id = int(asked[1])
            with suppress(KeyError):  # optuna-dashboard itself answers for a study that does not exist.
                if not any(trial.params for trial in self._cached.get_all_trials(study_id, deepcopy=False)):
                    return [[] for _ in self._cached.get_study_directions(study_id)]
        return None

    def _refusal(self, environ: WSGIEnvironment) -> str | None:
        # Any web page can point its own host name at 127.0.0.1 (DNS rebinding), so other names are refused.
        if self._local and not is_loopback(urlsplit(f"//{environ.get('HTTP_HOST', 'localhost')}").hostname or ""):
            return "This dashboard answers only as localhost or 127.0.0.1."
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD") and not self._allow_edits:
            return _READ_ONLY
        return None


def _json_reply(start_response: StartResponse, status: str, content: object) -> list[bytes]:
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(content).encode()]


def _with_markup(
    markup: str, dashboard: WSGIApplication, environ: WSGIEnvironment, start_response: StartResponse
) -> list[bytes]:
    """The page with `markup` added. It is never cached, since the same port may later serve it without the banner."""

    def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
        kept = [(name, value) for name, value in headers if name != "Content-Length"]
        return start_response(status, [*kept, ("Cache-Control", "no-store")], *error)

    unconditional = {key: value for key, value in environ.items() if not key.startswith("HTTP_IF_")}
    body = dashboard(unconditional, start)
    page = b"".join(body)
    if hasattr(body, "close"):
        body.close()
    return [page.replace(b"</body>", f"{markup}</body>".encode())]


def dashboard_server(database: Database, host: str, port: int, allow_edits: bool) -> WSGIServer:
    application = _Application(database, is_loopback(host), allow_edits)
    try:
        return make_server(host, port, application, _Server, _QuietHandler)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host.") from None
