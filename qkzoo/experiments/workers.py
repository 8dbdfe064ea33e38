"""Runs tasks on one thread each, here or in worker processes, and outlives any that fails."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from qkzoo.errors import one_line

Task = TypeVar("Task")
Failure = str | None  # the cause on one line, then the traceback

# A fork starts with the imports and the data of its parent, where a new process takes seconds.
# It is safe as DataLoader's workers are: no worker uses its parent's OpenMP threads.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def available_cores() -> int:
    """Count the cores that the machine, a container's quota and OMP_NUM_THREADS all allow."""
    from joblib import cpu_count

    return min(torch.get_num_threads(), int(cpu_count()))


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums are rounded by the number of threads, so this makes them the same everywhere."""
    import sklearn  # noqa: F401  Only the libraries that are loaded can be limited.

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def attempt(work: Callable[[Task], object], task: Task) -> Failure:
    try:
        work(task)
    except Exception as error:
        return f"{one_line(error)}\n\n{traceback.format_exc()}"
    return None


def run_tasks(
    work: Callable[[Task], object], tasks: Iterable[Task], processes: int
) -> Generator[tuple[Task, Failure], None, None]:
    """Yield each task when it has ended. The next is drawn only when a process is free for it."""
    with one_thread():
        if processes > 1:
            yield from _in_workers(work, iter(tasks), processes)
        else:
            yield from ((task, attempt(work, task)) for task in tasks)


def _in_workers(
    work: Callable[[Task], object], tasks: Iterator[Task], processes: int
) -> Iterator[tuple[Task, Failure]]:
    # The standard pools give up, or wait for ever, once a worker is killed for its memory.
    context: Any = multiprocessing.get_context(START_METHOD)
    workers: dict[Any, Any] = {}  # each one's pipe, and its process
    busy: dict[Any, Task] = {}
    gc.freeze()  # A worker's collector would otherwise copy every page of its parent's objects.
    try:
        while True:
            while len(busy) < processes and (task := next(tasks, None)) is not None:
                if (pipe := next((each for each in workers if each not in busy), None)) is None:
                    pipe, theirs = context.Pipe()
                    workers[pipe] = context.Process(target=_serve, args=(work, theirs))
                    workers[pipe].start()
                    theirs.close()
                pipe.send(task)
                busy[pipe] = task
            if not busy:
                return
            ready: list[Any] = wait(busy)
            for pipe in ready:
                try:
                    failure = pipe.recv()
                except (EOFError, ConnectionError):
                    (lost := workers.pop(pipe)).join()
                    failure = (
                        f"its process ended with status {lost.exitcode}; "
                        "if memory ran out, lower --workers"
                    )
                yield busy.pop(pipe), failure
    finally:
        for worker in workers.values():
            if worker.pid is not None:
                worker.kill()
                worker.join()
        gc.unfreeze()


def _serve(work: Callable[[Task], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with one_thread(), suppress(EOFError, ConnectionError):
        while True:
            failure = attempt(work, pipe.recv())
            sys.stdout.flush()
            pipe.send(failure)


def _end_with_parent() -> None:
    """An orphan must not write into a study that is being resumed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
