"""Lightning's conversion for sync_batchnorm, on stacked and on looped backbones."""

import copy

import pytest
import timm
import torch
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn

from qkzoo.layers.backbones import Backbones

SHAPE = (3, 32, 32)


@pytest.fixture(
    params=[
        ("lcnet_050", True),
        ("tf_mobilenetv3_small_minimal_100", False),
        ("rexnet_100", False),
    ],
    ids=lambda param: param[0],
)
def networks(request):
    """Backbones, and timm's own network with the same weights."""
    name, stacked = request.param
    original = timm.create_model(name, num_classes=0).double()
    backbones = Backbones.from_modules([copy.deepcopy(original)], SHAPE)
    assert backbones.stacked == stacked
    return backbones, original


def test_synchronised_backbones_compute_what_timm_does(networks):
    backbones, original = networks
    images = torch.randn(4, *SHAPE, dtype=torch.float64)
    for convert in (TorchSyncBatchNorm().apply, TorchSyncBatchNorm().revert):
        backbones = convert(backbones)
        torch.manual_seed(1)  # of dropout
        expected = original(images)
        assert expected.std(0).mean() > 0.01
        torch.manual_seed(1)
        torch.testing.assert_close(backbones(images[:, None]), expected)
        state = {f"networks.0.{key}": value for key, value in original.state_dict().items()}
        torch.testing.assert_close(dict(backbones.state_dict()), state)
        backbones.load_state_dict(state)
    assert backbones(images[:1, None]).isfinite().all()


def test_every_norm_runs_as_a_sync_batch_norm_in_float32_too(networks):
    backbones, original = networks
    backbones, called = TorchSyncBatchNorm().apply(backbones.float()), []
    for layer in backbones.modules():
        if isinstance(layer, nn.SyncBatchNorm):
            layer.register_forward_hook(lambda norm, *_: called.append(norm.training))
    backbones(torch.randn(4, 1, *SHAPE))
    assert called == [True for layer in original.modules() if isinstance(layer, nn.BatchNorm2d)]
