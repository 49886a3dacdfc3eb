"""The pool of worker processes."""

import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gramtune.processes import map_in_pool


def process_and_threads(_):
    return os.getpid(), {library["num_threads"] for library in threadpool_info()}


def fail_in_a_worker(parent, number):
    if number == 1 and os.getpid() != parent:
        raise MemoryError
    return number, os.getpid() == parent


@pytest.mark.parametrize("threads", [1, 2])
def test_a_worker_has_one_thread_whatever_its_parent_has(threads):
    with threadpool_limits(threads):
        results = dict(map_in_pool(process_and_threads, None, [(), ()], 2, lambda _: None))
    assert os.getpid() not in results
    assert list(results.values()) == [{1}, {1}]


def test_a_call_that_fails_in_a_worker_runs_again_in_the_parent():
    done = []
    results = map_in_pool(fail_in_a_worker, os.getpid(), [(0,), (1,), (2,)], 2, done.append)
    assert results == [(0, False), (1, True), (2, False)]
    assert sorted(done) == [0, 1, 2]
