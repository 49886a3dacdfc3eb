"""The errors and warnings that a user is meant to read."""

import difflib
import errno
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PACKAGE = __name__.partition(".")[0]
"""`gramtune`, or `gramtune_runtime` where these files are installed by themselves."""

_MACHINE_FAULTS = {
    errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO, errno.ESTALE, errno.ENOTCONN,
    errno.ENODEV, errno.ETIMEDOUT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE,
}  # fmt: skip


class GramtuneError(Exception):
    """A failure whose message explains it fully, so the command line shows no traceback."""

    exit_status = 1


class InputError(GramtuneError, ValueError):
    """A user's mistake. The message names the cause and the fix."""

    exit_status = 2


class OutOfTime(GramtuneError):
    """The search reached its timeout before its budget."""

    exit_status = 3


class GramtuneWarning(UserWarning):
    """Something about the data, a result or the machine that the user should know."""


class WarningLog:
    """The warnings of one study or command. Each is raised as a Python warning when it first comes up, and kept."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, *messages: str) -> None:
        for message in messages:
            if message not in self.messages:
                self.messages.append(message)
                warnings.warn(message, GramtuneWarning, stacklevel=_callers_level())

    @contextmanager
    def capture(self) -> Iterator[None]:
        """Also keep the messages that `warn` is given inside the block."""
        token = _capturing.set(self)
        try:
            yield
        finally:
            _capturing.reset(token)


_capturing = ContextVar[WarningLog | None]("capturing", default=None)


def warn(message: str) -> None:
    """Warn from code that has no result to return its warning with, such as a reader that streams its rows."""
    log = _capturing.get() or WarningLog()
    log.add(message)


def _callers_level() -> int:
    """The `stacklevel` at which a warning points to the user's own line."""
    frame = sys._getframe(1)
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{PACKAGE}."):
        frame = frame.f_back
        level += 1
    return level


def is_machine_fault(error: BaseException) -> bool:
    """Whether the memory, a disk or a mount has failed, so that the same work may well succeed another time."""
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _MACHINE_FAULTS)


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Turn a fault of the machine, or an `OSError` that names a file, into a message for the user."""
    try:
        yield
    except MemoryError as error:
        raise GramtuneError("Out of memory. Use fewer --workers, lower n-gram orders or fewer rows.") from error
    except OSError as error:
        path = error.filename2 or error.filename
        if path:
            raise InputError(f"{path}: {error.strerror}. Check the path, permissions and free space.") from error
        if is_machine_fault(error):
            raise GramtuneError(f"{error.strerror}. Check the machine's memory, disks and limits.") from error
        raise


@contextmanager
def unreadable(name: str, kind: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into one message."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be read as {kind} ({error}). Save it again, or set `format`.") from None


def quoted(values: Iterable[object], most: int = 12) -> str:
    """List values for a message. Long values and long lists are cut short."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most:,} more"
    return shown


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all the known words."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {quoted(by_folded.values(), most=30)}."
