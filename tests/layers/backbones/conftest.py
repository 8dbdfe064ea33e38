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
def check_against_loop(calibrate):
    """Stack the members, and compare everything with a float64 loop over them."""

    def check(members, shape, batch, *, training=True, dtype=torch.float32, deep=False):
        tolerance = 1e-9 if dtype == torch.float64 else 2e-4 if deep else 2e-5
        # Now and then a unit of a deep network rounds to the other side of a kink, in torch too,
        # and its slope jumps. That passes with the next draw, and a wrong gradient does not.
        for _ in range(3 if deep else 1):
            drawn = copy.deepcopy(members)
            backbones, error = compare(drawn, shape, batch, training, dtype, tolerance, deep)
            assert error <= 3e-2
            if error <= tolerance:
                break
        assert error <= tolerance
        return backbones

    def compare(members, shape, batch, training, dtype, tolerance, deep):
        """Check the outputs and the statistics, and return the largest error of a gradient."""
        loop = nn.ModuleList(members).to(dtype).train(training)
        for norm in (layer for layer in loop.modules() if isinstance(layer, nn.BatchNorm2d)):
            for tensor in (norm.weight, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (norm.bias, norm.running_mean):
                nn.init.normal_(tensor, std=0.3)
        if deep and not training:  # Arbitrary statistics let the signal die out on the way.
            for member in loop:
                calibrate(member, torch.randn(64, *shape, dtype=dtype))
        backbones = Backbones.from_modules(copy.deepcopy(loop), shape).train(training)
        loop.double()
        images = torch.randn(batch, len(members), *shape, dtype=dtype, requires_grad=True)
        exact = images.detach().double().requires_grad_()

        features = backbones(images)
        expected = torch.cat([member(exact[:, i]) for i, member in enumerate(loop)], dim=1)
        upstream = torch.randn(expected.shape, dtype=dtype)
        features.backward(upstream)
        expected.backward(upstream.double())

        def error(actual, wanted, floor=0.0):
            assert actual.shape == wanted.shape
            return (actual - wanted).double().norm() / (wanted.double().norm() + floor + 1e-300)

        if deep:  # Another sample's features must not pass.
            assert error(expected.roll(1, 0), expected) > 0.1
        assert error(features, expected) <= tolerance
        state = backbones.state_dict()
        assert list(state) == [f"networks.{key}" for key in loop.state_dict()]
        for actual, wanted in zip(state.values(), loop.state_dict().values(), strict=True):
            assert error(actual, wanted) <= tolerance
        shares = zip(*(member.parameters() for member in loop), strict=True)
        wanted = [torch.cat([share.grad for share in peers]) for peers in shares]
        if not backbones.stacked:
            wanted = [parameter.grad for parameter in loop.parameters()]
        # A bias before a BatchNorm has a true gradient of zero, so only rounding to compare.
        floor = 0.1 * max((gradient.norm() for gradient in wanted), default=0)
        pairs = zip(backbones.parameters(), wanted, strict=True)
        errors = [error(parameter.grad, gradient, floor) for parameter, gradient in pairs]
        return backbones, torch.stack([error(images.grad, exact.grad), *errors]).max()

    return check
