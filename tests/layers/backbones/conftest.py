import copy

import pytest
import torch
from torch import nn

from qkzoo.layers.backbones import Backbones


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Only the tests of threading pay for compiling its kernels.
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def check_against_loop():
    """Stack the members, and compare everything with a float64 loop over them."""

    def check(members, shape, batch, *, training=True, dtype=torch.float32, deep=False):
        tolerance = 1e-9 if dtype == torch.float64 else 2e-4 if deep else 2e-5
        # In a deep network some unit rounds to the other side of a kink, and its slope jumps.
        slope_tolerance = 3e-2 if deep else tolerance
        loop = nn.ModuleList(members).to(dtype).train(training)
        for norm in (layer for layer in loop.modules() if isinstance(layer, nn.BatchNorm2d)):
            for tensor in (norm.weight, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (norm.bias, norm.running_mean):
                nn.init.normal_(tensor, std=0.3)
        backbones = Backbones.from_modules(copy.deepcopy(loop), shape).train(training)
        loop.double()
        images = torch.randn(batch, len(members), *shape, dtype=dtype, requires_grad=True)
        exact = images.detach().double().requires_grad_()

        features = backbones(images)
        expected = torch.cat([member(exact[:, i]) for i, member in enumerate(loop)], dim=1)
        upstream = torch.randn(expected.shape, dtype=dtype)
        features.backward(upstream)
        expected.backward(upstream.double())

        def assert_close(actual, wanted, tolerance=tolerance, floor=0.0):
            assert actual.shape == wanted.shape
            assert (actual - wanted).double().norm() <= tolerance * (wanted.double().norm() + floor)

        assert_close(features, expected)
        assert_close(images.grad, exact.grad, slope_tolerance)
        state = backbones.state_dict()
        assert list(state) == [f"networks.{key}" for key in loop.state_dict()]
        for actual, wanted in zip(state.values(), loop.state_dict().values(), strict=True):
            assert_close(actual, wanted)
        shares = zip(*(member.parameters() for member in loop), strict=True)
        wanted = [torch.cat([share.grad for share in peers]) for peers in shares]
        if not backbones.stacked:
            wanted = [parameter.grad for parameter in loop.parameters()]
        # A bias before a BatchNorm has a true gradient of zero, so only rounding to compare.
        floor = 0.1 * max((gradient.norm() for gradient in wanted), default=0)
        for parameter, gradient in zip(backbones.parameters(), wanted, strict=True):
            assert_close(parameter.grad, gradient, slope_tolerance, floor)
        return backbones

    return check
