"""Ctrl-C and SIGTERM, both as a `KeyboardInterrupt` that cannot get lost."""

import os
import signal
import sys
import threading
from typing import Any


class Interrupts:
    """The signal handlers, for the span of a command.

    Attributes:
        received: the number of the signal that came, or 0. Check this and not the exception's type, because compiled
            code may turn a `KeyboardInterrupt` into another error.
    """

    received = 0

    def __enter__(self) -> "Interrupts":
        self._handlers = {number: signal.signal(number, self._raise) for number in (signal.SIGINT, signal.SIGTERM)}
        self._hook = sys.unraisablehook
        sys.unraisablehook = self._raise_again
        return self

    def __exit__(self, *_: object) -> None:
        sys.unraisablehook = self._hook
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _raise(self, number: int, _: object) -> None:
        # Under make, one Ctrl-C arrives twice. The second must not interrupt the clean-up that the first began.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            self.received = number
            raise KeyboardInterrupt

    def _raise_again(self, unraisable: Any) -> None:
        """Send the signal again if Python dropped it, as it does inside the finalisers and callbacks of numba."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, os.kill, (os.getpid(), self.received)).start()
        else:
            self._hook(unraisable)
