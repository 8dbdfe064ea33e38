import pennylane as qml
import pytest

from qkzoo.errors import InputError
from qkzoo.quantum import QuantumLayer
from qkzoo.quantum.encoding import find_encoding


def layer_of(encode):
    def circuit(inputs):
        encode(inputs)
        return qml.expval(qml.Z(0))

    return QuantumLayer(circuit, {})


def by_index(x):
    for wire in range(3):
        qml.RY(x[..., wire], wire)


@pytest.mark.parametrize(
    ("encode", "available", "length", "amplitude_wires"),
    [
        (lambda x: qml.AngleEmbedding(x, range(4)), 30, 4, 0),
        (lambda x: qml.AngleEmbedding(x, range(4)), 2, 2, 0),
        (lambda x: qml.AngleEmbedding(x, range(70)), 200, 70, 0),
        (lambda x: qml.AngleEmbedding(x, range(x.shape[-1])), 5, 5, 0),
        (lambda x: qml.AngleEmbedding(x[:, :2], range(2)), 30, 2, 0),
        (by_index, 30, 3, 0),
        (by_index, 2, 3, 0),
        (lambda x: qml.RX(x, 0), 5, 1, 0),
        (lambda x: qml.AmplitudeEmbedding(x, range(3)), 30, 8, 3),
        (lambda x: qml.AmplitudeEmbedding(x, range(3), normalize=True), 5, 8, 3),
        (lambda x: qml.AmplitudeEmbedding(x, range(3), pad_with=0), 5, 5, 3),
        (lambda x: qml.AmplitudeEmbedding(x, range(8), normalize=True), 784, 256, 8),
        (lambda x: [qml.StatePrep([0.6, 0, 0, 0.8], [0, 1]), by_index(x)], 3, 3, 0),
    ],
)
def test_a_circuit_gets_the_most_inputs_that_it_reads(encode, available, length, amplitude_wires):
    encoding = find_encoding(layer_of(encode), available)
    assert (encoding.length, encoding.amplitude_wires) == (length, amplitude_wires)


def test_a_broken_circuit_shows_its_own_mistake_and_not_a_wrong_length():
    def encode(x):
        qml.AngleEmbedding(x, range(4))
        raise RuntimeError("a typo")

    with pytest.raises(InputError, match="4 features: RuntimeError: a typo"):
        find_encoding(layer_of(encode), 30)
