import re
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest

from qkzoo import zoo
from qkzoo.export import export_circuits, qasm
from qkzoo.quantum import QuantumLayer


def in_qiskit(path, *words):
    """Return the expectation of each Pauli word, given as its letters and their qubits."""
    qasm2 = pytest.importorskip("qiskit.qasm2")
    from qiskit.quantum_info import Pauli, Statevector

    state = Statevector(qasm2.load(path, strict=True))
    return [state.expectation_value(Pauli(letters[::-1]), on).real for letters, on in words]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (zoo.QCNN, {"components": 4, "layers": 2, "noise": "manila", "shots": 10}),
        (zoo.FQKAN, {"components": 4, "layers": 2, "backend": "default.qubit"}),
        (zoo.HQKAN, {"wires": 4, "layers": 2}),
        (zoo.QKAN, {"components": 2, "hidden": [2]}),
    ],
)
def test_qiskit_finds_the_ideal_circuits_expectation_values(build, kind, options):
    model, inputs = build(kind, (1, 4, 4), **options)
    export_circuits(model, "circuit.qasm", inputs[3])

    outputs = []
    for layer in model.modules():
        if isinstance(layer, QuantumLayer):
            layer.noise = layer.shots = None
            layer.register_forward_hook(lambda _, __, values: outputs.extend(values[3].tolist()))
    model(inputs)
    words = [("Z", [wire]) for wire in range(len(outputs))]
    assert in_qiskit("circuit.qasm", *words) == pytest.approx(outputs, abs=1e-5)
    listed = re.findall(r"^// expval.* = (.*)$", Path("circuit.qasm").read_text(), re.MULTILINE)
    assert list(map(float, listed)) == pytest.approx(outputs, abs=1e-5)


def test_a_quanvolution_is_written_for_the_central_window(build):
    model, images = build(zoo.HNNQCn, (1, 8, 8), backbone="small_cnn", channels=["XYW4"])
    export_circuits(model, "circuit.qasm", images[0])
    expected = model.views[0](images[:1])[0, :, 0, 4, 4].tolist()
    words = [("Z", [wire]) for wire in range(4)]
    assert in_qiskit("circuit.qasm", *words) == pytest.approx(expected, abs=1e-5)


def out_of_order(inputs, weights):
    qml.AmplitudeEmbedding(inputs, [3, 1], normalize=True)
    qml.CRY(weights[0], [1, 0])
    qml.RX(1e-7, 1)
    qml.SWAP([0, 1])
    qml.Toffoli([3, 0, 1])
    qml.Rot(*weights, 0)
    return [qml.expval(qml.Y(0) @ qml.X(3)), qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def damped(inputs, weights):
    qml.RX(inputs[0] * weights[0], 0)
    qml.AmplitudeDamping(0.1, 0)
    return [qml.expval(qml.Z(0)), qml.probs(0)]


class Own(zoo.Classifier):
    def __init__(self, input_shape, num_classes, circuit):
        super().__init__(input_shape, num_classes)
        self.circuit = QuantumLayer(circuit, {"weights": 3})

    def forward(self, inputs):
        return self.circuit(inputs)


def test_wires_keep_their_numbers_and_any_gate_is_rewritten(build):
    model, inputs = build(Own, (4,), circuit=out_of_order)
    export_circuits(model, "circuit.qasm", inputs[0])
    received = in_qiskit("circuit.qasm", ("YX", [0, 3]), ("Z", [0]), ("Z", [1]))
    assert received == pytest.approx(model(inputs)[0].tolist(), abs=1e-5)


def numpy_labels(inputs, weights):
    for wire in np.array([3, 1, 0]):
        qml.RY(inputs[..., wire] + weights[0] * wire, wire)
    return [qml.expval(qml.Z(wire)) for wire in (0, 1, 3)]


def test_wires_keep_their_numbers_when_those_are_numpys(build):
    model, inputs = build(Own, (4,), circuit=numpy_labels)
    export_circuits(model, "circuit.qasm", inputs[0])
    received = in_qiskit("circuit.qasm", ("Z", [0]), ("Z", [1]), ("Z", [3]))
    assert received == pytest.approx(model(inputs)[0].tolist(), abs=1e-5)


def test_what_openqasm_cannot_hold_is_refused(build):
    model, inputs = build(Own, (4,), circuit=damped)
    with pytest.raises(ValueError, match=r"cannot hold .*AmplitudeDamping"):
        export_circuits(model, "circuit.qasm", inputs[0])
    with pytest.raises(ValueError, match="runs no circuit"):
        export_circuits(build(zoo.KANClassifier, (4,))[0], "circuit.qasm", inputs[0])


def test_a_program_with_a_wrong_gate_is_not_kept(build, monkeypatch):
    model, inputs = build(zoo.QCNN, (4,), layers=1)
    text = qasm._Circuit.text
    monkeypatch.setattr(qasm._Circuit, "text", lambda self: text(self).replace("ry(", "rx("))
    with pytest.raises(ValueError, match="disagrees"):
        export_circuits(model, "circuit.qasm", inputs[0])
    assert list(Path().iterdir()) == []
