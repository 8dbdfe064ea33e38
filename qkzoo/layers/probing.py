"""Looks inside a model while it runs, and leaves it as it was."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from torch import Tensor, nn

Part = TypeVar("Part", bound=nn.Module)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put a model in eval mode, and then give each of its modules its own mode back."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            vars(module)["training"] = training  # A module's own setattr is slow.


@contextmanager
def recording(parts: Iterable[Part]) -> Iterator[dict[Part, list[Tensor]]]:
    """Yield the input of each call of some modules, in the order in which they are reached."""
    received: dict[Part, list[Tensor]] = {}

    def record(part: Part, args: tuple[Tensor, ...], named: dict[str, Tensor]) -> None:
        received.setdefault(part, []).append((*args, *named.values())[0].clone())

    with ExitStack() as hooks:
        for part in parts:
            hooks.enter_context(part.register_forward_pre_hook(record, with_kwargs=True))
        yield received
