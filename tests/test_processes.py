"""The pool of worker processes."""

import multiprocessing
import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gramtune import processes
from gramtune.processes import Event, Pool, map_in_pool
from gramtune.study import resources
from tests.support import plan_of, table


@pytest.fixture(autouse=True)
def _always_worth_spawning(monkeypatch):
    monkeypatch.setattr(processes, "_SECONDS_WORTH_SPAWNING", 0)


def process_and_threads(_):
    return os.getpid(), {library["num_threads"] for library in threadpool_info()}


def fail_in_a_worker(parent, number):
    if number == 1 and os.getpid() != parent:
        raise MemoryError
    return number, os.getpid() == parent


@pytest.mark.parametrize("threads", [1, 2])
def test_a_worker_has_one_thread_whatever_its_parent_has(threads):
    with threadpool_limits(threads):
        results = dict(map_in_pool(process_and_threads, None, [()] * 3, 2, lambda _: None)[1:])
    assert os.getpid() not in results
    assert set().union(*results.values()) == {1}


def test_a_call_that_fails_in_a_worker_runs_again_in_the_parent():
    done = []
    results = map_in_pool(fail_in_a_worker, os.getpid(), [(0,), (1,), (2,)], 2, done.append)
    assert results == [(0, not processes.forks()), (1, True), (2, False)]
    assert sorted(done) == [0, 1, 2]


def test_little_work_is_not_worth_spawning(monkeypatch):
    monkeypatch.setattr(processes, "START_METHOD", "spawn")
    monkeypatch.setattr(processes, "_SECONDS_WORTH_SPAWNING", float("inf"))
    assert map_in_pool(lambda _: os.getpid(), None, [()] * 3, 2, lambda _: None) == [os.getpid()] * 3


def count_to(_, last):
    yield from range(last)
    raise ValueError(os.getpid())


def test_a_daemon_runs_its_tasks_itself_a_step_at_a_time(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    with Pool(None, 2) as pool:
        pool.submit("ticket", count_to, 2)
        assert not pool.has_room
        events = [list(pool.events(0)) for _ in range(4)]
    yielded = [[("ticket", Event.YIELDED, number)] for number in range(2)]
    assert events == [*yielded, [("ticket", Event.RAISED, f"ValueError: {os.getpid()}")], []]


def test_spawned_workers_are_forecast_to_share_no_memory(monkeypatch):
    plan = plan_of("ridge", table())
    monkeypatch.setattr(resources, "cores", lambda: 64)
    monkeypatch.setattr(resources, "memory_limit", lambda: 4e9)
    workers = {}
    for method in ("fork", "spawn"):
        monkeypatch.setattr(processes, "START_METHOD", method)
        workers[method] = resources.resources(plan.searches[0], 4, None).workers
    assert workers["fork"] > 5 * workers["spawn"] > 0
