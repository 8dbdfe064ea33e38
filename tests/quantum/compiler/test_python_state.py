"""A circuit follows the Python values that it reads, and its random draws, as under TorchLayer."""

import itertools
import random
import sys
import threading
import time
import warnings
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from torch import nn

from qkzoo.quantum import FallbackWarning, QuantumLayer, cache

pytestmark = pytest.mark.filterwarnings("error::qkzoo.quantum.FallbackWarning")

SHIFT = 0.1
SETTINGS = {"shift": 0.1, "step": 0}
config = ModuleType("config")


@dataclass(slots=True)
class Slotted:
    shift: float = 0.1


def global_shift():
    return SHIFT


class Model(nn.Module):
    """Its circuit adds ``angle(self)`` to a rotation."""

    inherited = 0.1

    def __init__(self, angle):
        super().__init__()
        self.angle, self.shift, self.shift_1 = angle, 0.1, 0.1
        self.options = {"shift": 0.1, "nested": {"shifts": [0.1]}}
        self.holder, self.slotted = SimpleNamespace(shift=0.1), Slotted()
        self.array, self.chosen = np.full(2, 0.1), {0}
        self.table = pd.DataFrame({"shift": [0.1]})
        self.bound = partial(lambda shift: shift, shift=0.1)
        self.activation = nn.Sequential(nn.LeakyReLU(0.1))
        self.register_buffer("gain", torch.full((2,), 0.1))
        self.norm = nn.BatchNorm1d(2)
        self.layer = QuantumLayer(self.circuit, {"w": 1})

    @property
    def doubled(self):
        return 2 * self.holder.shift

    def circuit(self, inputs, w):
        qml.AngleEmbedding(inputs, [0, 1], "Y")
        qml.RY(w + self.angle(self), 0)
        qml.CNOT([0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    def forward(self, inputs):
        return self.layer(self.norm(inputs))


def setting(path, value=0.9):
    """Return a function that sets a model's attribute, given by a dotted path."""

    def change(model):
        *parents, name = path.split(".")
        for parent in parents:
            model = getattr(model, parent)
        setattr(model, name, value)

    return change


CHANGES = {
    "eval": (lambda m: 0.9 if m.training else 0.1, nn.Module.eval),
    "attribute": (lambda m: m.shift, setting("shift")),
    "computed name": (lambda m: getattr(m, f"shift_{len(m.chosen)}"), setting("shift_1")),
    "new attribute": (lambda m: getattr(m, "later", 0.1), setting("later")),
    "vars": (lambda m: vars(m.holder)["shift"], setting("holder.shift")),
    "__dict__": (lambda m: m.holder.__dict__["shift"], setting("holder.shift")),
    "shadowed class attribute": (lambda m: m.inherited, setting("inherited")),
    "property": (lambda m: m.doubled, setting("holder.shift")),
    "slot": (lambda m: m.slotted.shift, setting("slotted.shift")),
    "function": (lambda m: m.bound(), setting("bound", lambda: 0.9)),
    "partial": (lambda m: m.bound(), lambda m: m.bound.keywords.update(shift=0.9)),
    "dict": (lambda m: m.options["shift"], lambda m: m.options.update(shift=0.9)),
    "new key": (lambda m: m.options.get("later", 0.1), lambda m: m.options.update(later=0.9)),
    "nested list": (
        lambda m: sum(m.options["nested"]["shifts"]),
        lambda m: m.options["nested"]["shifts"].append(0.8),
    ),
    "set": (lambda m: 0.9 * (1 in m.chosen), lambda m: m.chosen.add(1)),
    "array": (lambda m: m.array[1], lambda m: m.array.fill(0.9)),
    "table": (lambda m: m.table["shift"].iloc[0], lambda m: m.table.update({"shift": [0.9]})),
    "buffer's data": (lambda m: m.gain[0], lambda m: m.gain.data.mul_(9)),
    "buffer as a number": (lambda m: m.gain.tolist()[0], lambda m: m.gain.numpy().fill(0.9)),
    "new buffer": (lambda m: m.gain[0], setting("gain", torch.ones(2))),
    "library's module": (
        lambda m: m.activation(-torch.ones(())),
        setting("activation.0.negative_slope"),
    ),
    "helper's global": (lambda m: global_shift(), lambda m: globals().update(SHIFT=0.9)),
    "global dict": (lambda m: SETTINGS["shift"], lambda m: SETTINGS.update(shift=0.9)),
    "module": (lambda m: config.shift, lambda m: setattr(config, "shift", 0.9)),
}


@pytest.fixture(autouse=True)
def _fresh_globals(monkeypatch):
    monkeypatch.setitem(globals(), "SHIFT", 0.1)
    monkeypatch.setitem(globals(), "SETTINGS", dict(SETTINGS))
    config.shift = 0.1


@pytest.fixture
def traces(monkeypatch):
    """A list that grows by one with each trace."""
    calls, trace = [], cache.trace
    monkeypatch.setattr(cache, "trace", lambda *args: calls.append(1) or trace(*args))
    return calls


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_value_is_followed(name, assert_matches, traces):
    angle, change = CHANGES[name]
    model, inputs = Model(angle), torch.rand(3, 2)
    before = model.layer(inputs)
    change(model)
    assert (model.layer(inputs) - before).abs().max() > 0.01
    assert_matches(model.layer, inputs)
    assert len(traces) == 2


def test_a_variable_of_the_enclosing_function_is_followed(assert_matches):
    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        qml.DepolarizingChannel(rate, 0)
        return qml.expval(qml.Z(0))

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(3, 1)
    for rate in (0.0, 0.5):  # noqa: B007
        assert_matches(layer, inputs, "default.mixed")


def test_a_value_that_a_transform_reads_is_followed():
    def flip(op, **metadata):
        qml.BitFlip(rate, op.wires)

    @partial(qml.add_noise, noise_model=qml.NoiseModel({qml.noise.op_eq(qml.RY): flip}))
    @qml.qnode(qml.device("default.mixed", wires=1))
    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        return qml.expval(qml.Z(0))

    layer, inputs = QuantumLayer(circuit, {}), torch.rand(3, 1)
    for rate in (0.1, 0.4):
        torch.testing.assert_close(layer(inputs), (1 - 2 * rate) * inputs[:, 0].cos())


def test_values_that_the_circuit_does_not_read_cost_no_trace(traces):
    model = Model(lambda m: m.shift * m.gain[0] + SETTINGS["shift"] + m.training)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(6):
        SETTINGS["step"] = model.step = step
        model.shift = float("0.1")  # another object, of the same value
        model.load_state_dict(model.state_dict())
        model.train(step % 2 == 0)(torch.rand(4, 2)).sum().backward()
        optimizer.step()
    assert len(traces) == 2  # one for training, and one for evaluation


def test_an_export_has_the_present_values():
    model, inputs = Model(lambda m: m.gain[0] + m.training), torch.rand(3, 2)
    model(inputs)
    expected = model.eval()(inputs)
    model.train().layer(inputs)
    model.eval()
    torch.testing.assert_close(torch.export.export(model, (inputs,)).module()(inputs), expected)


def test_tracing_leaves_the_interpreter_as_it_was():
    before = sys.gettrace(), getattr, hasattr, vars
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        Model(lambda m: 1 / 0)(torch.rand(3, 2))
    assert (sys.gettrace(), getattr, hasattr, vars) == before


def counting(model):
    model.shift += 1
    return 0.9 * (model.shift > 100)


def test_a_circuit_that_counts_its_calls_is_not_frozen():
    model, inputs = Model(counting), torch.rand(1, 2)
    with pytest.warns(FallbackWarning, match="changes a Python value"):
        outputs = [model.layer(inputs) for _ in range(101)]
    assert not outputs[0].allclose(outputs[-1])


def test_a_circuit_that_reads_an_iterator_is_not_frozen():
    shifts = itertools.cycle([0.0] * 19 + [0.9])
    layer, inputs = Model(lambda m: next(shifts)).layer, torch.rand(1, 2)
    with pytest.warns(FallbackWarning, match="cycle"):
        assert len({layer(inputs)[0, 0].item() for _ in range(20)}) == 2


def test_a_circuit_that_asks_for_the_gradient_mode_is_not_frozen():
    layer, inputs = Model(lambda m: 0.9 * torch.is_grad_enabled()).layer, torch.rand(1, 2)
    with pytest.warns(FallbackWarning, match="is_grad_enabled"):
        assert not layer(inputs).allclose(torch.no_grad()(layer)(inputs))


def sometimes(draw, rate):
    def circuit(inputs, w):
        qml.RY(inputs[..., 0], 0)
        if draw() > rate:
            qml.RY(w, 0)
        return qml.expval(qml.Z(0))

    return qml.QNode(circuit, qml.device("default.qubit"))


@pytest.mark.parametrize("backend", ["auto", "lightning.qubit"])
@pytest.mark.parametrize(
    ("seed", "draw"), [(random.seed, random.random), (torch.manual_seed, lambda: torch.rand(()))]
)
def test_a_rare_random_gate_follows_torchlayer_draw_for_draw(seed, draw, backend):
    warnings.simplefilter("ignore", FallbackWarning)
    inputs, results = torch.rand(3, 1), []
    for kind in (qml.qnn.TorchLayer, partial(QuantumLayer, backend=backend)):
        layer = kind(sometimes(draw, 0.1), {"w": 1}, {"w": torch.tensor(1.0)})
        seed(1)
        results.append(torch.stack([layer(inputs) for _ in range(30)]))
    assert len(results[0].unique(dim=0)) == 2
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),  # noqa: NPY002
        np.random.default_rng(0).random,
        np.random.RandomState(0).rand,
        random.Random(0).random,
        lambda: np.random.default_rng().random(),
        lambda: random.Random().random(),
        random.SystemRandom().random,
    ],
)
def test_a_draw_from_any_generator_is_noticed_though_it_changes_no_gate(draw):
    with pytest.warns(FallbackWarning, match="random numbers"):
        QuantumLayer(sometimes(draw, -1), {"w": 1})(torch.rand(3, 1))


def test_dropout_runs_on_pennylane_in_training_alone(assert_matches):
    model, inputs = Model(lambda m: m.dropout(torch.ones(()))), torch.rand(3, 2)
    model.dropout = nn.Dropout(0.5)
    assert_matches(model.eval().layer, inputs)
    with pytest.warns(FallbackWarning, match="random numbers"):
        assert len({model.train().layer(inputs)[0, 0].item() for _ in range(10)}) == 2
    assert model.eval().layer.summary(inputs).engine == "state vector"


@pytest.mark.parametrize("draws", [False, True])
def test_another_threads_random_numbers_are_not_taken_for_the_circuits(draws, recwarn):
    def circuit(inputs, weights):
        time.sleep(0.005)  # The other thread has its turn.
        qml.RX(inputs[..., 0] * weights[0] + (random.uniform(0, 1) if draws else 0), 0)
        return qml.expval(qml.Z(0))

    def draw_until(stop):
        while not stop.wait(0.001):
            random.random()

    threading.Thread(target=draw_until, args=(stop := threading.Event(),)).start()
    try:
        QuantumLayer(circuit, {"weights": (1,)})(torch.ones(3, 1))
    finally:
        stop.set()
    assert any("draws random numbers" in str(each.message) for each in recwarn) == draws
