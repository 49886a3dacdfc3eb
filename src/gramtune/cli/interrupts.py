"""Ctrl-C and SIGTERM, both as a `KeyboardInterrupt` that cannot get lost."""

import os
import signal
import sys
import threading
from typing import Any


class Interrupts:
    """The signal handlers, for the span of a command.

    Attributes:
        received: the signal's number. Compiled code may turn the exception into another, so this is the witness.
    """

    received = 0

    def __enter__(self) -> "Interrupts":
        self._handlers = {number: signal.signal(number, self._raise) for number in (signal.SIGINT, signal.SIGTERM)}
        self._hook, sys.unraisablehook = sys.unraisablehook, self._raise_again
        return self

    def __exit__(self, *_: object) -> None:
        sys.unraisablehook = self._hook
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _raise(self, number: int, _: object) -> None:
        # make and the terminal each deliver the same signal, which must not abort the handing back of slots.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            self.received = number
            raise KeyboardInterrupt

    def _raise_again(self, unraisable: Any) -> None:
        """Python drops an exception raised in a finaliser or a C callback, as numba's compiler has many."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, os.kill, (os.getpid(), self.received)).start()
        else:
            self._hook(unraisable)
