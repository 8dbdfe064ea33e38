"""Adapts the grids of a model's KANs to its training data, between epochs."""

from collections.abc import Iterator, Sequence

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.optim import LBFGS
from torch.utils.data import DataLoader

from qkzoo.callbacks.averaging import AverageWeights
from qkzoo.errors import InputError
from qkzoo.kan import KAN, KANLayer
from qkzoo.kan.checks import number_between, whole_number
from qkzoo.layers.mlp import MLP
from qkzoo.layers.probing import evaluating, recording


class GridUpdate(Callback):
    """Moves knots to the data and refines grids, in every ``KAN`` or ``KANLayer`` being trained.

    It acts before an epoch, on evenly spaced training samples, with the model in eval mode. It
    keeps no state and draws no random numbers, so a resumed run is exact.

    Args:
        epochs: The epochs, from 0, before which the knots move to the quantiles of their inputs.
        refine: A new grid size for some epochs, such as {10: 8, 20: 12}. The optimiser starts the
            new coefficients afresh, and keeps the rest of its state and its schedule.
        samples: The most training samples to use.
        uniformity: From 0 for knots at the quantiles, to 1 for evenly spaced ones.
    """

    def __init__(
        self,
        epochs: Sequence[int] = (1, 2, 4, 8),
        refine: dict[int, int] | None = None,
        samples: int = 2048,
        uniformity: float = 0.02,
    ) -> None:
        self.epochs = {whole_number("each of epochs", epoch, 0) for epoch in epochs}
        self.refine = dict(refine or {})
        for epoch, cells in self.refine.items():
            whole_number("each epoch in refine", epoch, 0)
            whole_number("each grid in refine", cells, 1)
        self.samples = whole_number("samples", samples, 2)
        self.uniformity = number_between("uniformity", uniformity, 0, 1)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A KAN's twin trains with the same callbacks.
        if not any(isinstance(part, KANLayer | MLP) for part in pl_module.modules()):
            name = type(pl_module).__name__
            raise InputError(f"GridUpdate needs a KAN, and {name} has none; remove the callback")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = trainer.current_epoch
        if epoch not in self.epochs and epoch not in self.refine:
            return
        # An average of coefficients means nothing across two grids, so it starts again.
        averages = [c for c in trainer.callbacks if isinstance(c, AverageWeights)]  # type: ignore[attr-defined]
        for average in averages:
            average.on_train_batch_start(trainer, pl_module)  # Puts the trained weights back.
        self._adapt(trainer, pl_module, epoch)
        for average in averages:
            average.load_state_dict(AverageWeights().state_dict())
            average.on_train_start(trainer, pl_module)

    def _adapt(self, trainer: Trainer, pl_module: LightningModule, epoch: int) -> None:
        before = list(pl_module.parameters())
        for kan, x in _inputs_of_kans(pl_module, self._batches(trainer)).items():
            if not x.isfinite().all():
                raise FloatingPointError(
                    f"a KAN's inputs are NaN or infinite in epoch {epoch}; lower --optimizer.lr"
                )
            if epoch in self.refine:  # First, so that an update in this epoch has the finer grid.
                kan.refine(x, self.refine[epoch])
            if epoch in self.epochs:
                kan.update_grid(x, self.uniformity)
            if trainer.world_size > 1:  # Ranks can differ, as in BatchNorm's running statistics.
                for tensor in (*kan.parameters(), *kan.buffers()):
                    torch.distributed.broadcast(tensor.detach(), 0)
        pairs = zip(before, pl_module.parameters(), strict=True)
        if replaced := {old: new for old, new in pairs if old is not new}:
            _hand_over(trainer, replaced)

    def _batches(self, trainer: Trainer) -> Iterator[Tensor]:
        """Yield evenly spaced training inputs, since data is often sorted by class."""
        data = trainer.datamodule  # type: ignore[attr-defined]
        if hasattr(data, "training_inputs"):
            stride, seen = -(-int(data.class_counts().sum()) // self.samples), 0
            for inputs in data.training_inputs():
                yield inputs[-seen % stride :: stride]
                seen += len(inputs)
            return
        loader = trainer.train_dataloader
        assert loader is not None
        rows = range(0, len(loader.dataset), -(-len(loader.dataset) // self.samples))
        batches = DataLoader(
            loader.dataset,
            256,
            sampler=rows,
            collate_fn=loader.collate_fn,
            generator=torch.Generator(),
        )
        yield from (batch[0] for batch in batches)


def _outermost_kans(module: nn.Module) -> Iterator[KAN | KANLayer]:
    if isinstance(module, KAN | KANLayer):
        yield module
    else:
        for child in module.children():
            yield from _outermost_kans(child)


@torch.no_grad()
def _inputs_of_kans(
    model: LightningModule, batches: Iterator[Tensor]
) -> dict[KAN | KANLayer, Tensor]:
    """Run the model, and return what reaches each KAN that is not frozen."""
    trained = [k for k in _outermost_kans(model) if any(p.requires_grad for p in k.parameters())]
    with evaluating(model), recording(trained) as received:
        for inputs in filter(len, batches):
            model(inputs.to(next(model.parameters())))
    return {kan: torch.cat([x.flatten(0, -2) for x in calls]) for kan, calls in received.items()}


def _hand_over(trainer: Trainer, replaced: dict[nn.Parameter, nn.Parameter]) -> None:
    """Put new parameters in the places of old ones, in the optimisers and in DDP."""
    for optimizer in trainer.optimizers:
        for group in optimizer.param_groups:
            group["params"][:] = [replaced.get(old, old) for old in group["params"]]
        for old in replaced:
            optimizer.state.pop(old, None)
        if isinstance(optimizer, LBFGS):  # Its history is of all parameters as one vector.
            optimizer.state.clear()
            optimizer._numel_cache = None
    if isinstance(trainer.strategy, DDPStrategy):  # Its gradient buckets have fixed sizes.
        trainer.strategy.model = trainer.lightning_module
        trainer.strategy.configure_ddp()
