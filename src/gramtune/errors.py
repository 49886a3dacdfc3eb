"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class GramtuneError(Exception):
    """A failure whose message explains it fully, so the command line shows no traceback."""

    exit_status = 1


class InputError(GramtuneError, ValueError):
    """A user's mistake. The message names the cause and the fix."""

    exit_status = 2


class OutOfTime(GramtuneError):
    """The search reached its timeout before its budget."""

    exit_status = 3


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Turn a `MemoryError`, or an `OSError` that names a file, into a message for the user."""
    try:
        yield
    except MemoryError as error:
        raise GramtuneError("Out of memory. Use fewer --workers, lower n-gram orders or fewer rows.") from error
    except OSError as error:
        if not (path := error.filename2 or error.filename):
            raise
        raise InputError(f"{path}: {error.strerror}. Check the path, permissions and free space.") from error


def quoted(values: Iterable[object], most: int = 12) -> str:
    """List values for a message, cutting long ones and long lists."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {quoted(by_folded.values(), most=30)}."
