"""The command line: flags in, one call, printing out. Heavy libraries are imported inside the commands."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache

import typer

from gramtune.cli import init, labelling, models, storage, studies
from gramtune.cli.flags import spread_lists, with_shared_flags
from gramtune.cli.interrupts import Interrupts
from gramtune.console import notice, progress_scope
from gramtune.runtime.errors import GramtuneError, GramtuneWarning, translate_os_errors

app = typer.Typer(
    help="Tune and apply linear n-gram models of text. Start with `gramtune init FILE`, then `gramtune run STUDY`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "init": init.init,
    "check": studies.check,
    "run": studies.run,
    "worker": studies.worker,
    "ensemble": studies.ensemble,
    "refit": studies.refit,
    "suggest": labelling.suggest,
    "report": studies.report,
    "export": studies.export,
    "best": storage.best,
    "list": storage.list_studies,
    "delete": storage.delete,
    "dashboard": storage.dashboard,
    "predict": models.predict,
    "evaluate": models.evaluate,
    "explain": models.explain,
    "compare": models.compare,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(with_shared_flags(_command))


@app.callback(invoke_without_command=True)
def _version(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        from importlib import metadata

        print(metadata.version("gramtune"))
        raise typer.Exit


@cache
def _parser() -> Callable[..., object]:
    return typer.main.get_command(app)


def _run(arguments: list[str]) -> None:
    try:
        _parser()(arguments, prog_name="gramtune")
    finally:
        _flush_output()


def _flush_output() -> None:
    """Flush now, since Python would otherwise flush on exit, and report a full disk there with a traceback."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from error


def main() -> None:
    # Every fit uses one thread. OpenBLAS would start one for each core, and they spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make millions of objects that live to the end, and Python would keep searching them for garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    with Interrupts() as interrupts, progress_scope(), warnings.catch_warnings():
        warnings.simplefilter("always", GramtuneWarning)
        show_once = cache(notice)
        warnings.showwarning = lambda message, *_, **__: show_once(f"Warning: {message}")
        try:
            with translate_os_errors():
                _run(spread_lists(sys.argv[1:]))
        except BaseException as error:
            if interrupts.received:
                sys.exit(128 + interrupts.received)  # the status that a shell gives for a signal
            if not isinstance(error, GramtuneError):
                raise
            notice(f"Error: {error}" if error.exit_status < 3 else str(error))  # Running out of time is no error.
            sys.exit(error.exit_status)
