"""Where tasks can run: worker processes on this machine, or a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import torch

from qkzoo.errors import InputError

# A fork starts with the imports and the data of its parent, where a new process takes seconds.
# It is safe as DataLoader's workers are: no worker uses its parent's OpenMP threads.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def count_workers(asked: int | None) -> int:
    """By default, the cores that the machine, a container's quota and OMP_NUM_THREADS all allow."""
    from joblib import cpu_count

    if asked is not None:
        if asked < 1:
            raise InputError(f"--workers must be at least 1, not {asked}")
        return asked
    if multiprocessing.current_process().daemon:  # It may not start processes of its own.
        return 1
    return min(torch.get_num_threads(), int(cpu_count()))


@dataclass(frozen=True)
class _Shared:
    """Stands for an argument that the worker has already."""

    position: int


class LocalExecutor(Executor):
    """Worker processes, of which one may be killed at the cost of its own task alone.

    The standard pools give up, or wait for ever, once a worker is killed for its memory.

    Args:
        workers: How many.
        shared: Large arguments of the tasks, which each worker gets once. A fork copies nothing.
    """

    def __init__(self, workers: int, shared: Sequence[object] = ()) -> None:
        self._shared = list(shared)
        self._positions = {id(each): _Shared(k) for k, each in enumerate(shared)}
        self._processes: list[Any] = []
        self._idle: SimpleQueue[tuple[Any, Connection]] = SimpleQueue()
        self._closed = False
        self._starting = threading.Lock()  # A fork must not inherit another worker's end of a pipe.
        for _ in range(workers):
            self._idle.put(self._start())
        self._threads = ThreadPoolExecutor(workers)  # Each waits for one worker's answer.

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        arguments = [self._positions.get(id(each), each) for each in args]
        return self._threads.submit(self._call, (fn, arguments, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the workers. Without ``wait``, tasks that are running end with them."""
        self._threads.shutdown(wait, cancel_futures=cancel_futures)
        with self._starting:
            self._closed = True
        for process in self._processes:
            process.kill()
        self._threads.shutdown()
        for process in self._processes:
            process.join()

    def _start(self) -> tuple[Any, Connection]:
        context: Any = multiprocessing.get_context(START_METHOD)
        pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._shared))
        process.start()
        theirs.close()
        self._processes.append(process)
        return process, pipe

    def _call(self, call: tuple[Any, ...]) -> Any:
        worker = process, pipe = self._idle.get()
        try:
            pipe.send(call)
            failed, value = pipe.recv()
        except (EOFError, ConnectionError):
            process.join()
            with self._starting:
                worker = worker if self._closed else self._start()
            raise ChildProcessError(
                f"its process ended with status {process.exitcode}; "
                "if memory ran out, lower --workers"
            ) from None
        finally:
            self._idle.put(worker)
        if failed:
            raise value
        return value


class DaskExecutor(Executor):
    """A Dask client as an executor, which sends each large argument to the cluster only once.

    Args:
        client: A ``distributed.Client``. It stays open.
        shared: Those arguments.
    """

    def __init__(self, client: Any, shared: Sequence[object] = ()) -> None:
        # Unlike scattered data, the result of a task outlives the worker that held it.
        self._sent = {id(each): client.submit(_same, each, pure=False) for each in shared}
        self._executor = client.get_executor(pure=False)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        arguments = (self._sent.get(id(each), each) for each in args)
        future: Future[Any] = self._executor.submit(fn, *arguments, **kwargs)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait)


def connect(address: str) -> Any:
    """Return a client of the Dask scheduler at an address, such as tcp://host:8786."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask; install qkzoo with its extra `cluster`") from error
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"--cluster {address} is no running Dask scheduler ({error})") from error


def _same(value: object) -> object:
    return value


def _serve(pipe: Connection, shared: Sequence[object]) -> None:
    gc.freeze()  # The collector would otherwise copy every page of the parent's objects.
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments, options = pipe.recv()
            arguments = [shared[a.position] if isinstance(a, _Shared) else a for a in arguments]
            try:
                answer = False, function(*arguments, **options)
            except Exception as error:
                answer = True, error
            sys.stdout.flush()
            pipe.send(answer)


def _end_with_parent() -> None:
    """An orphan must not write into a study that is being resumed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
