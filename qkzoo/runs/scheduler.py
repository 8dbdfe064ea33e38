"""Runs a list of tasks: here, in local workers, or on any executor. Results come back as values."""

import io
import pickle
import traceback
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import cloudpickle
import torch

from qkzoo.analysis.results import Result
from qkzoo.config import Config
from qkzoo.datamodules import Samples
from qkzoo.datamodules.folds import Split
from qkzoo.errors import InputError, one_line
from qkzoo.runs import store
from qkzoo.runs.claims import claimed, is_first_rank
from qkzoo.runs.executors import DaskExecutor, LocalExecutor
from qkzoo.runs.stages import run
from qkzoo.runs.task import Task
from qkzoo.runs.tracking import Tracker


@dataclass(frozen=True)
class Order:
    """A task, and what is to become of its result.

    Args:
        folder: Where to store it.
        group: Once a task fails, those of its group that have not begun are dropped.
        returns_weights: Whether the best checkpoint comes back with it.
    """

    task: Task
    folder: Path | None = None
    group: Hashable = None
    returns_weights: bool = False


@dataclass(frozen=True)
class Failure:
    """An exception, with the traceback that it would lose on its way from another process."""

    error: Exception
    trace: str
    place: str = ""  # such as "in fold 0, "

    @classmethod
    def of(cls, error: Exception) -> Self:
        return cls(error, "".join(traceback.format_exception(error)))

    @property
    def line(self) -> str:
        return self.place + one_line(self.error)

    def throw(self) -> NoReturn:
        if self.error.__traceback__ is None:
            self.error.add_note(f"\nIn the worker:\n{self.trace}")
        raise self.error


Outcome = Result | Failure


@dataclass(frozen=True)
class Scheduler:
    """
    Args:
        executor: Any executor, or a Dask client. Its workers need no shared folder.
        workers: Without one, the most local processes for the tasks that use one thread.
        tracker: A W&B run for all tasks, which then run in this process.
    """

    executor: Any = None
    workers: int = 1
    tracker: Tracker | None = None

    def run(self, orders: Sequence[Order]) -> Generator[tuple[Order, Outcome], None, None]:
        """Yield each order as it ends. A failure stops none but those of its own group."""
        failed: set[Hashable] = set()
        if self.executor is None:
            away = [order for order in orders if order.task.threads == 1 and not self.tracker]
            away = away if min(len(away), self.workers) > 1 else []
        elif self.tracker or not all(is_one_process(order.task.config) for order in orders):
            raise InputError(
                "a fit that logs to W&B or uses several devices cannot be sent to a cluster; "
                "leave out one or the other"
            )
        else:
            away = list(orders)
        if away:
            yield from self._run_away(away, failed)
        sent = set(map(id, away))
        for order in orders:
            if id(order) not in sent and order.group not in failed:
                if isinstance(outcome := _attempt(_carry_out, order, self.tracker), Failure):
                    failed.add(order.group)
                yield order, outcome

    def _run_away(
        self, orders: Sequence[Order], failed: set[Hashable]
    ) -> Iterator[tuple[Order, Outcome]]:
        is_local = self.executor is None
        shared = list({id(each): each for o in orders for each in _large_parts(o.task)}.values())
        executor: Executor = self.executor
        if is_local:
            executor = LocalExecutor(min(self.workers, len(orders)), shared)
        elif hasattr(self.executor, "get_executor"):
            executor = DaskExecutor(self.executor, shared)
        # A cluster is told of all tasks at once, so that it can grow to their number.
        most, waiting = self.workers if is_local else len(orders), deque(orders)
        running: dict[Future[bytes], Order] = {}
        try:
            while waiting or running:
                while waiting and len(running) < most:
                    if (order := waiting.popleft()).group not in failed:
                        sent = order if is_local else _without_folder(order)
                        running[executor.submit(_serve, *_packed(sent))] = order
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    order = running.pop(future)
                    outcome = _attempt(_receive, future, order, not is_local)
                    if isinstance(outcome, Failure):
                        failed.add(order.group)
                        for other, its in list(running.items()):
                            if its.group == order.group and other.cancel():
                                del running[other]
                    yield order, outcome
        finally:
            for future in running:
                future.cancel()
            if executor is not self.executor:
                executor.shutdown(wait=False, cancel_futures=True)


def is_one_process(config: Config) -> bool:
    trainer = config["trainer"]
    several_gpus = trainer["accelerator"] != "cpu" and torch.cuda.device_count() > 1
    single = str(trainer["devices"]) == "1" or (trainer["devices"] == "auto" and not several_gpus)
    single |= isinstance(trainer["devices"], list) and len(trainer["devices"]) == 1
    return bool(single and trainer["num_nodes"] == 1 and trainer["strategy"] == "auto")


def is_on_cpu(config: Config) -> bool:
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    accelerator = config["trainer"]["accelerator"]
    return bool(accelerator == "cpu" or (accelerator == "auto" and not has_gpu))


def _attempt(work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    try:
        return work(*arguments)
    except Exception as error:  # Whatever is wrong with one task, the others are still wanted.
        return Failure.of(error)


def _carry_out(order: Order, tracker: Tracker | None = None) -> Result:
    """Run a task where its folder is at hand, so that a kill loses one epoch at most."""
    if order.folder is None:
        result = run(order.task, None, tracker)
        if order.task.keeps_optimizer:  # It is to be stored, and no folder holds a predictor.
            return replace(result, predictor=None)
        return result.without_weights(order.returns_weights)
    with claimed(order.folder, order.task.config, resume=True):
        return _stored(order, run(order.task, order.folder, tracker))


def _stored(order: Order, result: Result) -> Result:
    if order.folder is not None and is_first_rank():
        store.write_result(order.folder, result)
    return result.without_weights(order.returns_weights)


def _without_folder(order: Order) -> Order:
    """A worker elsewhere cannot reach the folder, so all that belongs there has to come back."""
    task = replace(order.task, keeps_optimizer=order.folder is not None, shows_progress=False)
    return replace(order, task=task, folder=None)


def _receive(future: Future[bytes], order: Order, stores: bool) -> Outcome:
    outcome: Outcome = pickle.loads(future.result())
    if isinstance(outcome, Failure) or not stores or order.folder is None:
        return outcome
    with claimed(order.folder, order.task.config, resume=True):
        return _stored(order, outcome)


def _large_parts(task: Task) -> list[Samples | Split]:
    return [
        part for stage in task.stages.values() for part in (stage.data.samples, stage.data.split)
    ]


def _packed(order: Order) -> list[Any]:
    """Return a pickled order, and then its data, which an executor may send only once.

    cloudpickle also carries the classes and functions of a notebook.
    """
    parts = _large_parts(order.task)
    positions = {id(part): position for position, part in enumerate(parts)}

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            return positions.get(id(value))

    Packer(file := io.BytesIO()).dump(replace(order, group=None))
    return [file.getvalue(), *parts]


def _serve(packed: bytes, *parts: Samples | Split) -> bytes:
    """Carry out an order in a worker."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> Samples | Split:
            return parts[position]

    outcome = _attempt(lambda: _carry_out(Unpacker(io.BytesIO(packed)).load()))
    if isinstance(outcome, Failure):
        try:
            pickle.loads(cloudpickle.dumps(outcome.error))
        except Exception:  # Not every library's exceptions can be rebuilt from their arguments.
            outcome = replace(outcome, error=RuntimeError(outcome.line))
    return bytes(cloudpickle.dumps(outcome))
