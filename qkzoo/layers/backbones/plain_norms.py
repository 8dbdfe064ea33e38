"""Takes timm's combined BatchNorm-and-activation layers apart.

They subclass ``BatchNorm2d``, so the conversion behind ``sync_batchnorm`` would swap each for a
bare ``SyncBatchNorm``, and the activation would be lost.
"""

from typing import Any

from torch import Tensor, nn


class NormThenActivation(nn.Module):
    """Computes what a timm ``BatchNormAct2d`` does, with its tensors and its state_dict keys."""

    def __init__(self, combined: Any) -> None:
        super().__init__()
        settings = combined.eps, combined.momentum, combined.affine, combined.track_running_stats
        self.norm = nn.BatchNorm2d(combined.num_features, *settings)
        for name in self.norm.state_dict():
            setattr(self.norm, name, getattr(combined, name))
        self.drop, self.act = combined.drop, combined.act
        self.training = self.norm.training = combined.training
        nn.Module.register_state_dict_post_hook(self, _use_timm_keys)
        nn.Module.register_load_state_dict_pre_hook(self, _use_own_keys)

    def forward(self, x: Tensor) -> Tensor:
        activated: Tensor = self.act(self.drop(self.norm(x)))
        return activated


def separate_activations(network: nn.Module) -> None:
    """Replace each ``BatchNormAct2d`` within a network, in place."""
    from timm.layers.norm_act import BatchNormAct2d

    for path, layer in list(network.named_modules(remove_duplicate=False)):
        if path and type(layer) is BatchNormAct2d:
            network.set_submodule(path, NormThenActivation(layer))


def _use_timm_keys(
    self: NormThenActivation, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in self.norm.state_dict():
        state[f"{prefix}{name}"] = state.pop(f"{prefix}norm.{name}")


def _use_own_keys(self: NormThenActivation, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in self.norm.state_dict():
        if f"{prefix}{name}" in state:
            state[f"{prefix}norm.{name}"] = state.pop(f"{prefix}{name}")
