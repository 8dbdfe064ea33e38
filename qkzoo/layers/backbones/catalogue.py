"""Creates backbones from their name."""

import copy
import difflib
import warnings
from typing import Any

from torch import nn

from qkzoo.errors import InputError
from qkzoo.layers.backbones.small_cnn import SmallCNN

SMALL_CNN = "small_cnn"


def create(name: str, count: int, shape: tuple[int, ...], pretrained: bool) -> list[nn.Module]:
    """Return networks that map (B, *shape) images to (B, features), and share no weights."""
    if name == SMALL_CNN:
        if pretrained:
            raise _no_weights(name)
        return [SmallCNN(shape[0]) for _ in range(count)]

    import timm

    options = _timm_options(name, shape, pretrained)
    try:
        members: list[nn.Module] = [timm.create_model(name, **options)]
    except Exception as error:  # Each of timm's families refuses a size in its own way.
        raise unfit(name, shape, error) from error
    _warn_of_unseen_pixels(name, members[0], shape)
    if not pretrained:
        return members + [timm.create_model(name, **options) for _ in range(count - 1)]
    try:
        first = timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # The hub's client has error classes of its own.
        raise OSError(
            f"the pretrained weights of backbone {name!r} could not be loaded ({_cause(error)}); "
            "check the network or the Hugging Face cache, or set pretrained to false"
        ) from error
    return [copy.deepcopy(first) for _ in range(count)]


def unfit(name: str, shape: tuple[int, ...], error: Exception) -> InputError:
    return InputError(
        f"backbone {name!r} cannot take images of shape {shape} ({_cause(error)}); "
        "resize them, or choose another backbone"
    )


def _timm_options(name: str, shape: tuple[int, ...], pretrained: bool) -> dict[str, Any]:
    import timm

    tagged = "." in name
    names = [SMALL_CNN, *timm.list_models(include_tags=tagged)]
    if name not in names:
        (nearest,) = difflib.get_close_matches(name, names, n=1, cutoff=0)
        raise InputError(f"backbone {name!r} is unknown; did you mean {nearest!r}?")
    config = timm.models.get_pretrained_cfg(name)
    if pretrained and not (config and config.has_weights):
        raise _no_weights(name)
    channels, height, width = shape
    options: dict[str, Any] = {"num_classes": 0, "in_chans": channels}
    if config and config.fixed_input_size:
        options["img_size"] = height if height == width else (height, width)
    return options


def _warn_of_unseen_pixels(name: str, network: nn.Module, shape: tuple[int, ...]) -> None:
    from timm.layers.patch_embed import PatchEmbed

    embedding = getattr(network, "patch_embed", None)
    if isinstance(embedding, PatchEmbed) and embedding.strict_img_size:
        rows, columns = embedding.patch_size
        if shape[1] >= rows and shape[2] >= columns and (shape[1] % rows or shape[2] % columns):
            warnings.warn(
                f"backbone {name!r} cuts {rows}x{columns} patches, so it ignores the bottom or "
                f"right edge of a {shape[1]}x{shape[2]} image; resize to a multiple of the patch",
                stacklevel=2,
            )


def _no_weights(name: str) -> InputError:
    return InputError(f"backbone {name!r} has no pretrained weights; set pretrained to false")


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
