import random

import pytest
import torch
from torch import nn

from qkzoo.layers.backbones import Backbones


def members(*make, count=2):
    return [nn.Sequential(*(layer() for layer in make), nn.Flatten()) for _ in range(count)]


@pytest.mark.parametrize("seed", range(60))
def test_convolutions_of_any_geometry_match_torch(check_against_loop, seed):
    draw = random.Random(seed)

    def pair(low, high):
        return draw.randint(low, high), draw.randint(low, high)

    kernel, stride, padding, dilation = pair(1, 5), pair(1, 3), pair(0, 3), pair(1, 2)
    if seed % 6 == 0:
        kernel, stride, padding = (1, 1), (1, 1), (0, 0)
    size = [
        max(1, d * (k - 1) + 1 - 2 * p) + draw.choice([0, 1, 2, 9])
        for k, p, d in zip(kernel, padding, dilation, strict=True)
    ]
    groups = draw.randint(1, 3)
    inputs, outputs = (1, 1) if seed % 3 == 1 else (draw.choice([1, 3, 37]), draw.randint(1, 20))
    arguments = groups * inputs, groups * outputs, kernel, stride, padding, dilation, groups
    layers = members(lambda: nn.Conv2d(*arguments, bias=seed % 2 == 0), count=draw.randint(1, 3))
    batch = draw.choice([1, 3, 16, 50])
    assert check_against_loop(layers, (groups * inputs, *size), batch).stacked


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 2, 1), (5, 3, 2), (2, 2, 0)])
@pytest.mark.parametrize("batch", [1, 3])
def test_strides_over_wide_maps_match_torch(check_against_loop, kernel, stride, padding, batch):
    layers = members(lambda: nn.Conv2d(3, 3, kernel, stride, padding, groups=3))
    assert check_against_loop(layers, (3, 6, 53), batch).stacked


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize(("inputs", "kernel"), [(1, 1), (3, 3), (40, 3), (300, 1)])
def test_threads_share_a_convolution_out_whole(check_against_loop, threads, inputs, kernel):
    torch.set_num_threads(threads)
    layers = members(lambda: nn.Conv2d(inputs, 11, kernel, padding=1), count=1)
    assert check_against_loop(layers, (inputs, 9, 13), 21).stacked


def test_features_come_sample_by_sample_and_may_be_changed_in_place():
    backbones = Backbones.from_modules(members(lambda: nn.Conv2d(1, 9, 1)), (1, 1, 1))
    features = backbones(torch.rand(11, 2, 1, 1, 1))
    assert features.is_contiguous()
    features.mul_(2).sum().backward()
    assert backbones.networks[0][0].bias.grad.tolist() == [22] * 18


def test_a_window_that_only_meets_padding_gives_its_bias(check_against_loop):
    layers = members(lambda: nn.Conv2d(2, 3, 1, stride=2, padding=1))
    assert check_against_loop(layers, (2, 1, 1), 4).stacked


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("activation", [nn.Identity, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU])
def test_batch_norm_and_activation_match_torch(check_against_loop, activation, training):
    layers = members(lambda: nn.BatchNorm2d(5), activation, lambda: nn.Conv2d(5, 2, 1))
    assert check_against_loop(layers, (5, 13, 11), 70, training=training).stacked


@pytest.mark.parametrize("activation", [nn.ReLU, nn.ReLU6, nn.Hardswish])
def test_activations_match_torch_at_their_corners_and_pass_nan_on(activation):
    (member,) = members(lambda: nn.BatchNorm2d(1, eps=1e-30), activation, count=1)
    backbones = Backbones.from_modules([member], (1, 1, 1)).eval()
    x = torch.tensor([-9, -3, -1, 0, 1, 3, 6, 9, torch.nan], requires_grad=True)
    actual, expected = backbones(x.view(-1, 1, 1, 1, 1)).flatten(), activation()(x)
    torch.testing.assert_close(actual, expected, equal_nan=True)
    slopes = [torch.autograd.grad(y.sum(), x)[0][:-1] for y in (actual, expected)]
    torch.testing.assert_close(*slopes)


def test_statistics_stay_accurate_far_from_zero_and_over_long_planes():
    backbones = Backbones.from_modules(members(lambda: nn.BatchNorm2d(1, momentum=1)), (1, 64, 64))
    images = 1000 + torch.randn(256, 2, 1, 64, 64)
    backbones(images)
    variance, mean = torch.var_mean(images[:, 1].double())
    state = backbones.state_dict()
    assert state["networks.1.0.running_mean"].item() == pytest.approx(mean.item(), rel=1e-7)
    assert state["networks.1.0.running_var"].item() == pytest.approx(variance.item(), rel=1e-5)


def test_weight_averaging_can_recompute_the_statistics():
    backbones = Backbones.from_modules(members(lambda: nn.BatchNorm2d(1)), (1, 4, 4))
    batches = torch.randn(3, 8, 2, 1, 4, 4)
    torch.optim.swa_utils.update_bn(batches, backbones)
    mean = backbones.state_dict()["networks.1.0.running_mean"]
    torch.testing.assert_close(mean, batches[:, :, 1].mean().view(1))


@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (3, 1, 1), (2, 1, 0, 2), ((3, 2), (1, 2))])
@pytest.mark.parametrize("batch", [5, 37])
def test_max_pooling_matches_torch_and_breaks_ties_as_it_does(window, batch):
    backbones = Backbones.from_modules(members(lambda: nn.MaxPool2d(*window)), (2, 7, 9))
    images = torch.randint(-3, 0, (batch, 2, 2, 7, 9)).float().requires_grad_()
    actual = backbones(images)
    expected = nn.MaxPool2d(*window)(images.flatten(1, 2)).flatten(1)
    assert torch.equal(actual, expected)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, images, upstream) for y in (actual, expected))
    )


def test_the_storage_order_of_images_and_weights_does_not_matter():
    backbones = Backbones("small_cnn", 2, (3, 8, 8)).eval()
    images = torch.rand(5, 2, 3, 8, 8)
    expected = backbones(images)
    assert torch.equal(backbones(images.mT.contiguous().mT), expected)
    assert torch.equal(backbones.to(memory_format=torch.channels_last)(images), expected)


def test_changing_a_saved_input_in_place_is_noticed():
    backbones = Backbones("small_cnn", 1, (1, 8, 8))
    images = torch.rand(1, 1, 8, 8, 4).permute(4, 0, 1, 2, 3)
    features = backbones(images)
    images.zero_()
    with pytest.raises(RuntimeError, match="inplace operation"):
        features.sum().backward()


def test_second_derivatives_are_refused_rather_than_dropped():
    images = torch.rand(2, 1, 1, 8, 8, requires_grad=True)
    features = Backbones("small_cnn", 1, (1, 8, 8))(images)
    with pytest.raises(RuntimeError, match="float64"):
        torch.autograd.grad(features.sum(), images, create_graph=True)
