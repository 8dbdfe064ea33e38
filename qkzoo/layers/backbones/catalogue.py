"""Creates one backbone from its name."""

import difflib

from torch import nn

from qkzoo.layers.backbones.small_cnn import SmallCNN

SMALL_CNN = "small_cnn"


def create(name: str, input_shape: tuple[int, ...], pretrained: bool) -> nn.Module:
    """Return a network that maps (B, *input_shape) images to (B, features)."""
    if name != SMALL_CNN:
        return _from_timm(name, input_shape, pretrained)
    if pretrained:
        raise ValueError(f"backbone {name!r} has no pretrained weights; set pretrained to false")
    return SmallCNN(input_shape[0])


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _from_timm(name: str, input_shape: tuple[int, ...], pretrained: bool) -> nn.Module:
    import timm

    _check_name(name, pretrained)
    channels, height, width = input_shape

    def build(**options: object) -> nn.Module:
        network: nn.Module = timm.create_model(
            name, pretrained=pretrained, num_classes=0, in_chans=channels, **options
        )
        return network

    config = timm.models.get_pretrained_cfg(name)
    try:
        if config is not None and config.fixed_input_size:
            return build(img_size=height if height == width else (height, width))
        return build()
    except Exception as error:
        raise ValueError(f"backbone {name!r}: {first_line(error)}") from error


def _check_name(name: str, pretrained: bool) -> None:
    import timm

    if not timm.is_model(name):
        nearest = difflib.get_close_matches(name, [SMALL_CNN, *timm.list_models()], 1, 0)
        raise ValueError(f"backbone {name!r} is unknown; did you mean {nearest[0]!r}?")
