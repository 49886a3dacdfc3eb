"""Local worker processes, which compute and never touch the database.

Their parent does all the bookkeeping, so it can answer a signal or send a heartbeat in the middle of any fit.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

from gramtune.console import progress_scope
from gramtune.errors import is_machine_fault

START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # forked workers share the parent's counts
POLL_SECONDS = 0.25
_Ticket = TypeVar("_Ticket")
_Result = TypeVar("_Result")
_Call = tuple[Any, ...]


class Event(Enum):
    """`RAISED` comes with a description of the error, and `FAULTED` with a fault of the machine itself."""

    YIELDED = auto()
    RETURNED = auto()
    RAISED = auto()
    FAULTED = auto()
    DIED = auto()


@dataclass
class _Child(Generic[_Ticket]):
    process: Any
    pipe: Connection
    ticket: _Ticket | None = None


class Pool(Generic[_Ticket]):
    """Runs generator functions of `shared` in up to `size` processes, each started when first needed.

    The caller gives each task a ticket, which is any object, and gets it back with each of the task's events.
    """

    def __init__(self, shared: Any, size: int) -> None:
        self._shared, self._size = shared, size
        self._children: list[_Child[_Ticket]] = []

    def __enter__(self) -> "Pool[_Ticket]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for child in self._children.copy():
            self._terminate(child)

    @property
    def tickets(self) -> list[_Ticket]:
        return [child.ticket for child in self._children if child.ticket is not None]

    @property
    def has_room(self) -> bool:
        return len(self.tickets) < self._size

    def unfrozen_tickets(self) -> Iterator[_Ticket]:
        """The tickets of the processes that no signal has stopped."""
        for child in self._children:
            with suppress(psutil.Error):
                if child.ticket is not None and psutil.Process(child.process.pid).status() != psutil.STATUS_STOPPED:
                    yield child.ticket

    def abandon(self) -> None:
        """End the tasks that are still running."""
        for child in [child for child in self._children if child.ticket is not None]:
            self._terminate(child)

    def submit(self, ticket: _Ticket, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        child = next((child for child in self._children if child.ticket is None), None) or self._start()
        child.ticket = ticket
        with suppress(OSError):  # The process has died, and `events` will report that.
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
                    self._terminate(child)
                ticket = child.ticket
                if event is not Event.YIELDED:
                    child.ticket = None
                if ticket is not None:
                    yield ticket, event, value

    def _start(self) -> _Child[_Ticket]:
        context: Any = multiprocessing.get_context(START_METHOD)
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._shared, os.getpid()), daemon=True)
        # Python warns of forking while threads exist. Those of BLAS and Arrow are idle, and no child uses them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        theirs.close()
        self._children.append(_Child(process, ours))
        return self._children[-1]

    def _terminate(self, child: _Child[_Ticket]) -> None:
        child.process.kill()
        child.process.join()
        child.pipe.close()
        self._children.remove(child)


def map_in_pool(
    function: Callable[..., _Result], shared: Any, calls: Sequence[_Call], size: int, on_done: Callable[[int], None]
) -> list[_Result]:
    """`[function(shared, *arguments) for arguments in calls]` in up to `size` processes, reporting each call's number.

    A call that fails in a worker runs again in this process. That raises its real error, or succeeds if the workers
    together had only run out of memory.
    """
    results: dict[int, _Result] = {}
    if size > 1 and len(calls) > 1:
        waiting = deque(enumerate(calls))
        with Pool[int](shared, size) as pool:
            while waiting or pool.tickets:
                while waiting and pool.has_room:
                    number, arguments = waiting.popleft()
                    pool.submit(number, _yield_result, function, arguments)
                for number, event, value in pool.events(POLL_SECONDS):
                    if event is Event.YIELDED:
                        results[number] = value
                        on_done(number)
    for number, arguments in enumerate(calls):
        if number not in results:
            results[number] = function(shared, *arguments)
            on_done(number)
    return [results[number] for number in range(len(calls))]


def _yield_result(shared: Any, function: Callable[..., _Result], arguments: _Call) -> Iterator[_Result]:
    yield function(shared, *arguments)


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to one thread. More would fight over the cores, and could round differently each run."""
    limiter: AbstractContextManager[Any] = _thread_pools(len(sys.modules)).limit(limits=1)
    return limiter


@lru_cache(1)
def _thread_pools(imported_modules: int) -> Any:
    """Finding the libraries is slow, and only an import can bring a new one."""
    return ThreadpoolController()


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500]


def _plain(fault: Exception) -> Exception:
    """A library's own subclass may not survive pickling."""
    return OSError(fault.errno, fault.strerror, fault.filename) if isinstance(fault, OSError) else MemoryError()


def _serve(pipe: Connection, shared: Any, parent: int) -> None:
    # A terminal or a scheduler signals the whole process group. The parent alone decides what happens then.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    for library in _thread_pools(len(sys.modules)).lib_controllers:
        if library.num_threads != 1:  # After a fork, setting any limit makes OpenBLAS start its threads again.
            library.set_num_threads(1)
    with progress_scope(bars=False), suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            task, arguments = pipe.recv()
            try:
                for value in task(shared, *arguments):
                    pipe.send((Event.YIELDED, value))
            except Exception as error:
                failure = (Event.FAULTED, _plain(error)) if is_machine_fault(error) else (Event.RAISED, describe(error))
                pipe.send(failure)
            else:
                pipe.send((Event.RETURNED, None))


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
