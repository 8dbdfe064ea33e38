"""The base of fitted preprocessing, its simplest case, and the pass that fits a model's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

import torch
from torch import Tensor, nn

from qkzoo.layers.probing import evaluating


class Fitted(nn.Module, ABC):
    """A layer that ``fit_preprocessing`` fits once, on whatever reaches it from training data."""

    fitted: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("fitted", torch.tensor(False))

    @abstractmethod
    def fit(self, batches: Iterable[Tensor]) -> None:
        """Set the buffers, in one pass over the batches."""


class Standardize(Fitted):
    """Gives zero mean and unit variance; a constant is only centred.

    Args:
        shape: The shape of the statistics: a sample's, with 1 for each axis to pool.
            (C, 1, 1) standardises images by colour, and (F,) vectors by feature.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(tuple(shape)))
        self.register_buffer("std", torch.ones(tuple(shape)))

    def fit(self, batches: Iterable[Tensor]) -> None:
        pooled = [0, *(axis for axis, size in enumerate(self.mean.shape, 1) if size == 1)]
        moments = [(len(x), *torch.var_mean(x, pooled, correction=0)) for x in batches]
        sizes, variances, means = zip(*moments, strict=True)
        share = torch.tensor(sizes).double() / sum(sizes)
        batch_means = torch.stack(means).cpu().double().reshape(len(sizes), -1)
        within = torch.stack(variances).cpu().double().reshape(len(sizes), -1)
        mean = share @ batch_means
        std = (share @ (within + (batch_means - mean) ** 2)).sqrt()
        varies = std > mean.abs() * torch.finfo(self.mean.dtype).eps
        self.mean.copy_(mean.view_as(self.mean))
        self.std.copy_(std.where(varies, 1.0).view_as(self.std))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean).div_(self.std)


class _ReachedError(Exception):
    """Ends a forward pass at the first layer that is not fitted yet."""


@torch.no_grad()
def fit_preprocessing(model: nn.Module, batches: Callable[[], Iterable[Tensor]]) -> None:
    """Fit the model's ``Fitted`` layers in the order that data reaches them.

    Args:
        model: Layers of it that are fitted already stay as they are.
        batches: Returns the model's training inputs; it is called once for each layer.
    """

    def stop(layer: nn.Module, args: tuple[Tensor]) -> None:
        raise _ReachedError(layer, args[0])

    def arrivals() -> Iterator[tuple[Fitted, Tensor]]:
        for batch in batches():
            try:
                model(batch)
                return
            except _ReachedError as reached:
                yield reached.args

    pending = [m for m in model.modules() if isinstance(m, Fitted) and not m.fitted]
    with evaluating(model), ExitStack() as stack:
        hooks = {m: stack.enter_context(m.register_forward_pre_hook(stop)) for m in pending}
        while hooks and (first := next(stream := arrivals(), None)):
            layer = first[0]
            layer.fit(inputs for _, inputs in chain([first], stream))
            layer.fitted.fill_(True)
            hooks.pop(layer).remove()
