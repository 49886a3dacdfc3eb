"""Local processes that compute and never touch the database.

Their parent does all the bookkeeping, so it can answer a signal or send a heartbeat in the middle of any fit.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

import psutil
from threadpoolctl import threadpool_limits

from gramtune.console import talking

START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # forked workers share the parent's counts
POLL_SECONDS = 0.25
_Ticket = TypeVar("_Ticket")


class Event(Enum):
    YIELDED = auto()
    RETURNED = auto()
    RAISED = auto()
    DIED = auto()


@dataclass
class _Child(Generic[_Ticket]):
    process: Any
    pipe: Connection
    ticket: _Ticket | None = None


class Pool(Generic[_Ticket]):
    """Runs generator functions of `shared` in up to `size` processes, each started when first needed."""

    def __init__(self, shared: Any, size: int) -> None:
        self._shared, self._size = shared, size
        self._children: list[_Child[_Ticket]] = []

    def __enter__(self) -> "Pool[_Ticket]":
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children.copy():
            self._bury(child)

    @property
    def tickets(self) -> list[_Ticket]:
        return [child.ticket for child in self._children if child.ticket is not None]

    @property
    def has_room(self) -> bool:
        return len(self.tickets) < self._size

    def moving(self) -> Iterator[_Ticket]:
        """The tickets of the processes that are not frozen."""
        for child in self._children:
            with suppress(psutil.Error):
                if child.ticket is not None and psutil.Process(child.process.pid).status() != psutil.STATUS_STOPPED:
                    yield child.ticket

    def abandon(self) -> None:
        """End the tasks that are still running."""
        for child in [child for child in self._children if child.ticket is not None]:
            self._bury(child)

    def submit(self, ticket: _Ticket, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        child = next((child for child in self._children if child.ticket is None), None) or self._start()
        child.ticket = ticket
        with suppress(OSError):  # it has died, which `events` will tell
            child.pipe.send((task, arguments))

    def events(self, timeout: float) -> Iterator[tuple[_Ticket, Event, Any]]:
        """All that has happened, waiting up to `timeout` seconds for something."""
        ready = wait([child.pipe for child in self._children], timeout)
        for child in [child for child in self._children if child.pipe in ready]:
            event = Event.YIELDED
            while event is Event.YIELDED and child.pipe.poll():
                try:
                    event, value = child.pipe.recv()
                except (EOFError, OSError):
                    event, value = Event.DIED, None
                    self._bury(child)
                ticket = child.ticket
                if event is not Event.YIELDED:
                    child.ticket = None
                if ticket is not None:
                    yield ticket, event, value

    def _start(self) -> _Child[_Ticket]:
        context: Any = multiprocessing.get_context(START_METHOD)
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._shared, os.getpid()), daemon=True)
        # Python warns of forking beside any thread; those of BLAS and Arrow are idle, and are not used there.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        theirs.close()
        self._children.append(_Child(process, ours))
        return self._children[-1]

    def _bury(self, child: _Child[_Ticket]) -> None:
        child.process.kill()
        child.process.join()
        child.pipe.close()
        self._children.remove(child)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500]


def _serve(pipe: Connection, shared: Any, parent: int) -> None:
    # A terminal or a scheduler signals the whole group, and it is for the parent to act.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    with threadpool_limits(1), talking(bars=False), suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            task, arguments = pipe.recv()
            try:
                for value in task(shared, *arguments):
                    pipe.send((Event.YIELDED, value))
            except Exception as error:
                pipe.send((Event.RAISED, describe(error)))
            else:
                pipe.send((Event.RETURNED, None))


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
