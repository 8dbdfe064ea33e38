"""Several backbones of one architecture, each with its own image and its own weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from qkzoo._native.torch_internals import BatchNormBase
from qkzoo.errors import InputError
from qkzoo.kan.checks import whole_number
from qkzoo.layers.backbones.catalogue import create, unfit
from qkzoo.layers.backbones.layers import is_single_value
from qkzoo.layers.backbones.operation import by_sample
from qkzoo.layers.backbones.plain_norms import separate_activations
from qkzoo.layers.backbones.stacking import stack

MOST_BACKBONES = 1024
MOST_VALUES = 1 << 26  # of one image: 4096 x 4096 pixels in four channels


class Backbones(nn.Module):
    """Maps (B, count, C, H, W) images to their pooled features, concatenated: (B, num_features).

    The backbones run as one network where that is exact (``stacked``), and in a loop otherwise.
    Either way the ``state_dict`` holds backbone i's own keys under ``networks.i.``.

    Args:
        name: ``"small_cnn"`` or a timm model. Or the backbones themselves; see ``from_modules``.
        count: How many backbones there are. They share no weights.
        input_shape: (C, H, W) of one image.
        pretrained: Start each backbone from timm's pretrained weights.
    """

    def __init__(
        self,
        name: str | Sequence[nn.Module],
        count: int,
        input_shape: Sequence[int],
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        shape = tuple(input_shape)
        count = whole_number("count", count, 1, MOST_BACKBONES)
        if len(shape) != 3 or not all(isinstance(n, Integral) and int(n) >= 1 for n in shape):
            raise InputError(f"input_shape is {shape}; backbones take (channels, height, width)")
        if math.prod(shape) > MOST_VALUES:
            raise InputError(f"input_shape is {shape}; resize to at most {MOST_VALUES:,} values")
        if isinstance(name, str):
            members = create(name, count, shape, pretrained)
        else:
            members, name = list(name), type(name[0]).__name__
        example = next(members[0].parameters(), torch.empty(0)).new_zeros(2, *shape)
        self.count, self.channels = len(members), shape[0]
        self.num_features = self.count * _count_features(name, members[0], example)
        merged = stack(members, example)
        self.stacked = merged is not None
        self.networks = nn.ModuleList(members if merged is None else [merged])
        if merged is None:
            separate_activations(self.networks)
        else:
            self._member_keys = dict(zip(merged.state_dict(), members[0].state_dict(), strict=True))
            nn.Module.register_state_dict_post_hook(self, _split_members)
            nn.Module.register_load_state_dict_pre_hook(self, _join_members)

    @classmethod
    def from_modules(cls, members: Sequence[nn.Module], input_shape: Sequence[int]) -> "Backbones":
        """Wrap networks that map (B, *input_shape) to (B, features); stacking copies them."""
        return cls(members, len(members), input_shape)

    def forward(self, images: Tensor) -> Tensor:
        return by_sample(self._run(self._checked(images), lambda network: network))

    def feature_maps(self, images: Tensor) -> Tensor:
        """Return the last maps before pooling, as (B, count, channels, h, w)."""
        first = self.networks[0]
        if hasattr(first, "forward_features") and getattr(first, "output_fmt", "NCHW") == "NCHW":
            maps = self._run(self._checked(images), lambda network: network.forward_features)
            if maps.ndim == 4:
                return torch.unflatten(maps, 1, (self.count, -1))
        raise InputError(f"backbone {type(first).__name__} has no feature maps; choose a CNN")

    def pool(self, maps: Tensor) -> Tensor:
        """Finish the forward pass from ``feature_maps``, for gradients with respect to them."""
        return self._run(maps, lambda network: network.forward_head)

    def _checked(self, images: Tensor) -> Tensor:
        if images.ndim != 5 or images.shape[1:3] != (self.count, self.channels):
            expected = f"(B, {self.count}, {self.channels}, H, W)"
            raise InputError(f"expected images of shape {expected}, received {tuple(images.shape)}")
        if not images.is_floating_point():
            raise InputError(f"images are {images.dtype}; pass floats, such as images / 255")
        return images

    def _run(self, x: Tensor, method: Callable[[Any], Callable[[Tensor], Tensor]]) -> Tensor:
        with ExitStack() as context:
            if self.training and x.shape[0] == 1:
                context.enter_context(_running_statistics_for_single_values(self))
            if self.stacked:
                return method(self.networks[0])(x.flatten(1, 2))
            shares = zip(self.networks, x.unbind(1), strict=True)
            return torch.cat([method(network)(share) for network, share in shares], dim=1)


def _count_features(name: str, member: nn.Module, example: Tensor) -> int:
    modes = {layer: layer.training for layer in member.modules()}
    try:
        with torch.no_grad():
            features: Tensor = member.eval()(example)
    except (RuntimeError, AssertionError, ValueError, IndexError, ZeroDivisionError) as error:
        raise unfit(name, tuple(example.shape[1:]), error) from error
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    if features.ndim != 2:
        shape = tuple(features.shape[1:])
        raise InputError(f"backbone {name!r} returns {shape} an image; choose one that pools")
    return features.shape[1]


@contextmanager
def _running_statistics_for_single_values(network: nn.Module) -> Iterator[None]:
    """Put a training BatchNorm in eval mode when it meets one sample of a 1x1 map."""

    def choose_mode(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        norm.training = not is_single_value(inputs[0])

    # After a synchronised fit, Lightning leaves a BatchNorm of its own in each norm's place.
    # During one, a norm sees the other ranks' samples too.
    norms = [
        layer
        for layer in network.modules()
        if isinstance(layer, BatchNormBase) and layer.training
        if not isinstance(layer, nn.SyncBatchNorm)
    ]
    hooks = [norm.register_forward_pre_hook(choose_mode) for norm in norms]
    try:
        yield
    finally:
        for norm, hook in zip(norms, hooks, strict=True):
            hook.remove()
            norm.training = True


def _split_members(self: Backbones, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Replace each stacked tensor by views of the members' shares."""
    shares = {}
    for stacked_key, key in self._member_keys.items():
        x = state.pop(f"{prefix}networks.0.{stacked_key}")
        shares[key] = x.chunk(self.count) if x.ndim else (x,) * self.count
    for i in range(self.count):
        state.update({f"{prefix}networks.{i}.{key}": parts[i] for key, parts in shares.items()})


def _join_members(self: Backbones, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Undo ``_split_members``. torch reports whatever is incomplete, or left over."""
    for stacked_key, key in self._member_keys.items():
        names = [f"{prefix}networks.{i}.{key}" for i in range(self.count)]
        if all(name in state for name in names):
            parts = [state.pop(name) for name in names]
            joined = torch.cat(parts) if parts[0].ndim else parts[0]
            state[f"{prefix}networks.0.{stacked_key}"] = joined
