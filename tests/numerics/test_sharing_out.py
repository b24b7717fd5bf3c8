"""How the threads of a large cast divide its blocks."""

import threading
import time

import pytest

from tosa_mx.numerics import kernel, slices


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(kernel, "thread_count", lambda: 4)


def test_each_block_is_done_once():
    done = []

    def task(part):
        time.sleep(0)  # let another thread in
        done.extend(range(1000)[part])

    kernel._run_in_threads(task, slices(1000, 3))
    assert sorted(done) == list(range(1000))


@pytest.mark.parametrize("caller_fails", [True, False])
def test_a_failure_reaches_the_caller_and_stops_the_other_threads(caller_fails):
    done = []

    def task(part):
        if (threading.current_thread() is threading.main_thread()) == caller_fails:
            raise MemoryError
        time.sleep(0.01)
        done.append(part)

    with pytest.raises(MemoryError):
        kernel._run_in_threads(task, slices(3000, 3))
    assert len(done) < 500
