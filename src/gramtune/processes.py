"""Local worker processes, which compute and never touch the database.

Their parent does all the bookkeeping, so it can answer a signal or send a heartbeat in the middle of any fit. That is
also why no library's pool serves: a task reports each fold, can be killed alone, and is named when its process dies.
"""

import multiprocessing
import os
import pickle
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
from multiprocessing.util import register_after_fork
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

from gramtune.console import progress_scope
from gramtune.runtime.errors import InputError, is_machine_fault

START_METHOD = os.environ.get("GRAMTUNE_START_METHOD") or ("fork" if sys.platform == "linux" else "spawn")
POLL_SECONDS = 0.25
_SECONDS_WORTH_SPAWNING = 5  # of work, since a spawned process first imports the libraries
_Ticket = TypeVar("_Ticket")
_Result = TypeVar("_Result")
_Call = tuple[Any, ...]


class Event(Enum):
    """What a task did. `RAISED` comes with a description of the error, and `FAULTED` with a full disk or memory."""

    YIELDED = auto()
    RETURNED = auto()
    RAISED = auto()
    FAULTED = auto()
    DIED = auto()


def forks() -> bool:
    """Whether workers share this process's memory. Forking in a thread would copy the locks that others hold."""
    if START_METHOD not in ("fork", "spawn"):
        raise InputError(f"GRAMTUNE_START_METHOD is {START_METHOD!r}; set it to fork or spawn.")
    return START_METHOD == "fork" and threading.current_thread() is threading.main_thread()


def can_start_workers() -> bool:
    """Whether this process may have children, which a worker of `multiprocessing.Pool` may not."""
    return not multiprocessing.current_process().daemon


@dataclass
class _Child(Generic[_Ticket]):
    process: Any
    pipe: Connection
    ticket: _Ticket | None = None


class Pool(Generic[_Ticket]):
    """Runs generator functions of `shared` in up to `size` processes, each started when first needed.

    The caller gives each task a ticket, which is any object, and gets it back with each of the task's events.
    Where no process can be started, `events` itself runs one task, a step at a time.
    """

    def __init__(self, shared: Any, size: int) -> None:
        self._shared = shared
        self._size = size if can_start_workers() else 1
        self._children: list[_Child[_Ticket]] = []
        self._in_process: list[tuple[_Ticket, Iterator[tuple[Event, Any]]]] = []  # the tasks that `events` runs itself

    def __enter__(self) -> "Pool[_Ticket]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for child in self._children.copy():
            self._terminate(child)

    @property
    def tickets(self) -> list[_Ticket]:
        in_children = [child.ticket for child in self._children if child.ticket is not None]
        return in_children + [ticket for ticket, _ in self._in_process]

    @property
    def has_room(self) -> bool:
        return len(self.tickets) < self._size

    def unfrozen_tickets(self) -> Iterator[_Ticket]:
        """The tickets of the processes that no signal has stopped."""
        for ticket, _ in self._in_process:
            yield ticket
        for child in self._children:
            with suppress(psutil.Error):
                if child.ticket is not None and psutil.Process(child.process.pid).status() != psutil.STATUS_STOPPED:
                    yield child.ticket

    def abandon(self) -> None:
        """End the tasks that are still running."""
        self._in_process.clear()
        for child in [child for child in self._children if child.ticket is not None]:
            self._terminate(child)

    def submit(self, ticket: _Ticket, task: Callable[..., Iterator[Any]], *arguments: Any) -> None:
        if not can_start_workers():
            self._in_process.append((ticket, _events_of(self._shared, task, arguments)))
            return
        idle = [child for child in self._children if child.ticket is None]
        child = idle[0] if idle else self._start()
        child.ticket = ticket
        with suppress(OSError):  # The process has died, and `events` will report that.
            child.pipe.send((task, arguments))

    def events(self, timeout: float) -> Iterator[tuple[_Ticket, Event, Any]]:
        """All that has happened, waiting up to `timeout` seconds for something."""
        if self._in_process:
            ticket, steps = self._in_process.pop()
            event, value = next(steps)
            if event is Event.YIELDED:
                self._in_process.append((ticket, steps))
            yield ticket, event, value
        elif self._children:
            ready = wait([child.pipe for child in self._children], timeout)
            for child in [child for child in self._children if child.pipe in ready]:
                yield from self._receive(child)
        else:  # On Windows, waiting for no pipe would return at once.
            time.sleep(timeout)

    def _receive(self, child: _Child[_Ticket]) -> Iterator[tuple[_Ticket, Event, Any]]:
        """The events that wait in a child's pipe, up to the end of its task."""
        event = Event.YIELDED
        while event is Event.YIELDED:
            try:
                if not child.pipe.poll():  # On Windows, even this raises once the other end is closed.
                    break
                event, value = child.pipe.recv()
            except (EOFError, OSError):
                event = Event.DIED
                value = None
                self._terminate(child)
            ticket = child.ticket
            if event is not Event.YIELDED:
                child.ticket = None
            if ticket is not None:
                yield ticket, event, value

    def _start(self) -> _Child[_Ticket]:
        ours, theirs = multiprocessing.Pipe()
        register_after_fork(ours, type(ours).close)  # A fork's copy would hide the end of this process from the child.
        process: Any
        if forks():
            process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, [self._shared]))
            pickled = b""
        else:
            import cloudpickle
            from joblib.externals.loky.backend import get_context

            # Unlike multiprocessing's processes, loky's do not import the user's script. So cloudpickle sends
            # lambdas, and whatever that script defines, by value.
            process = get_context("loky").Process(target=_serve, args=(theirs, []))
            pickled = cloudpickle.dumps(self._shared)
        process.daemon = True
        # Python warns of forking while threads exist. Those of BLAS and Arrow are idle, and no child uses them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        theirs.close()
        self._children.append(_Child(process, ours))
        if pickled:
            with suppress(OSError):
                ours.send_bytes(pickled)
        return self._children[-1]

    def _terminate(self, child: _Child[_Ticket]) -> None:
        if child.process.is_alive():
            with suppress(psutil.NoSuchProcess):
                psutil.Process(child.process.pid).kill()  # loky's own processes can only be asked to end.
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
    waiting = deque(enumerate(calls))
    is_parallel = size > 1 and can_start_workers()
    if is_parallel and waiting and not forks():  # Time the first call, to see whether spawning is worth its cost.
        started = time.monotonic()
        _, arguments = waiting.popleft()
        results[0] = function(shared, *arguments)
        on_done(0)
        is_parallel = (time.monotonic() - started) * len(waiting) >= _SECONDS_WORTH_SPAWNING
    if is_parallel and len(waiting) > 1:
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
    """The loaded thread pools. Finding them is slow, so they are cached until another module is imported."""
    return ThreadpoolController()


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500]


def _picklable(fault: Exception) -> Exception:
    """The fault as a built-in exception, since a library's own subclass may not survive pickling."""
    if isinstance(fault, OSError):
        return OSError(fault.errno, fault.strerror, fault.filename)
    return MemoryError()


def _events_of(shared: Any, task: Callable[..., Iterator[Any]], arguments: _Call) -> Iterator[tuple[Event, Any]]:
    try:
        for value in task(shared, *arguments):
            yield Event.YIELDED, value
    except Exception as error:
        if is_machine_fault(error):
            yield Event.FAULTED, _picklable(error)
        else:
            yield Event.RAISED, describe(error)
    else:
        yield Event.RETURNED, None


def _serve(pipe: Connection, inherited: list[Any]) -> None:
    """A worker's main loop. What the tasks share is in `inherited` after a fork, and else in the first message."""
    # A terminal or a scheduler signals the whole process group. The parent alone decides what happens then.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    messages = SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(pipe, messages), daemon=True).start()
    shared = inherited[0] if inherited else pickle.loads(messages.get())
    with progress_scope(bars=False), suppress(BrokenPipeError, ConnectionResetError):
        while True:
            task, arguments = pickle.loads(messages.get())
            for library in _thread_pools(len(sys.modules)).lib_controllers:
                if library.num_threads != 1:  # After a fork, setting any limit makes OpenBLAS start its threads again.
                    library.set_num_threads(1)
            for event in _events_of(shared, task, arguments):
                pipe.send(event)


def _listen(pipe: Connection, messages: SimpleQueue[bytes]) -> None:
    """Queue the parent's messages. When the parent ends, the pipe closes and this process exits, even during a fit."""
    try:
        while True:
            messages.put(pipe.recv_bytes())
    finally:
        os._exit(1)
