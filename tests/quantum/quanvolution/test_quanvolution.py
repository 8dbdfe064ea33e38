import copy
import io
import math
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn

from qkzoo.quantum import Quanvolution
from qkzoo.quantum.quanvolution import layer as quanvolution


def patch_by_patch(images, encoding, window, angles, seed, stride):
    """The definition, written without the package."""
    wires = range(window**2)

    @qml.qnode(qml.device("default.qubit"))
    def circuit(pixels):
        for axis in encoding:
            qml.AngleEmbedding(math.pi * pixels, wires, axis)
        qml.RandomLayers(angles, wires, seed=seed)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    padded = nn.functional.pad(images, ((window - 1) // 2, window // 2) * 2)
    patches = padded.unfold(2, window, stride).unfold(3, window, stride).flatten(-2)
    values = torch.stack(circuit(patches.flatten(0, -2)))
    return values.unflatten(1, patches.shape[:-1]).transpose(0, 1)


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(
    ("encoding", "window", "depth", "stride"),
    [
        ("Y", 2, 1, 1),
        ("X", 2, 2, 2),
        ("XY", 2, 1, 1),
        ("XY", 3, 1, 3),
        ("Y", 1, 2, 1),
        ("XY", 2, 12, 1),
    ],
)
def test_it_matches_default_qubit(encoding, window, depth, stride, trainable):
    layer = Quanvolution(f"{encoding}W{window**2}", depth, stride, seed=3, trainable=trainable)
    angles = torch.tensor(layer.filter.angles, dtype=torch.float64, requires_grad=True)
    images = torch.rand(2, 2, 5, 4, requires_grad=True)
    ours = layer(images)
    theirs = patch_by_patch(images.double(), encoding, window, angles.view(depth, -1), 3, stride)
    torch.testing.assert_close(ours, theirs.float(), atol=1e-5, rtol=0)
    mix = torch.randn_like(ours)
    gradients = torch.autograd.grad(ours, [images, *layer.parameters()], mix)
    expected = torch.autograd.grad(theirs, [images, angles][: 1 + trainable], mix)
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-4, check_dtype=False)
    assert ("too many" in layer.polynomials()[0]) == (depth == 12)


@pytest.mark.parametrize("trainable", [False, True])
def test_the_formulas_are_the_channels(trainable):
    layer, image = Quanvolution("XYW4", depth=2, trainable=trainable), torch.rand(1, 1, 2, 2)
    names = {f"x{i}": pixel for i, pixel in enumerate(image.flatten().tolist())}
    values = [eval(text, vars(math) | names) for text in layer.polynomials()]
    np.testing.assert_allclose(values, layer(image)[0, :, 0, 0, 0].detach(), atol=1e-3)


def test_the_filter_depends_on_its_own_seed_alone():
    state = torch.get_rng_state()
    first = Quanvolution("YW4", trainable=True)
    assert torch.get_rng_state().equal(state)
    torch.manual_seed(5)
    assert Quanvolution("YW4").filter == first.filter != Quanvolution("YW4", seed=1).filter


@pytest.mark.parametrize("trainable", [False, True])
def test_a_checkpoint_restores_the_gates_whatever_the_seed_gives(trainable):
    saved, loaded = (Quanvolution("XYW4", seed=seed, trainable=trainable) for seed in (1, 2))
    images, file, parameters = torch.rand(1, 1, 4, 4), io.BytesIO(), list(loaded.parameters())
    torch.save(saved.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert list(map(id, loaded.parameters())) == list(map(id, parameters))
    for twin in (loaded, copy.deepcopy(saved), pickle.loads(pickle.dumps(saved))):
        assert twin(images).equal(saved(images))
    with pytest.raises(ValueError, match="XYW4"):
        Quanvolution("YW4", trainable=trainable).load_state_dict(saved.state_dict())


def test_a_backend_and_noise_apply_to_every_patch():
    images = torch.rand(1, 2, 3, 3)
    layer = Quanvolution("XYW4")
    expected = layer(images)
    torch.testing.assert_close(Quanvolution("XYW4", backend="default.qubit")(images), expected)
    layer.layer.noise = {"dropout": 0.25}
    torch.testing.assert_close(layer(images), 0.75 * expected)


@pytest.mark.parametrize("pixels", [20, 200])
@pytest.mark.parametrize(
    ("name", "depth", "stride"), [("XYW9", 1, 2), ("XYW4", 12, 1), ("YW1", 1, 3)]
)
def test_large_images_are_filtered_in_bands(name, depth, stride, pixels, monkeypatch):
    layer = Quanvolution(name, depth, stride, trainable=True).double()
    images = torch.rand(5, 2, 11, 7, dtype=torch.float64, requires_grad=True)

    def results():
        outputs = layer(images)
        gradients = torch.autograd.grad(outputs.square().sum(), [images, *layer.parameters()])
        return outputs, gradients, torch.no_grad()(layer)(images)

    whole = results()
    monkeypatch.setattr(quanvolution, "_CACHED_PIXELS", pixels)
    torch.testing.assert_close(results(), whole)


def test_images_too_large_for_memory_are_refused():
    with pytest.raises(MemoryError, match="pass fewer"):
        Quanvolution("XYW4")(torch.rand(()).expand(2**20, 3, 4000, 4000))


def test_the_widest_window_needs_no_state():
    assert Quanvolution("XYW64")(torch.rand(1, 1, 9, 9)).abs().max() <= 1 + 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quanvolution("ZW4"), "'ZW4'"),
        (lambda: Quanvolution("XYW5"), "one of 1, 4, 9"),
        (lambda: Quanvolution("XYW100"), "one of 1, 4, 9"),
        (lambda: Quanvolution("XYW4", depth=0), "depth"),
        (lambda: Quanvolution("XYW4", stride=0), "stride"),
        (lambda: Quanvolution("XYW4", stride=1.5), "whole number"),
        (lambda: Quanvolution("XYW25", depth=12), "lower depth"),
        (lambda: Quanvolution("XYW4")(torch.zeros(1, 1, 4, 4, dtype=torch.uint8)), "floats"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
