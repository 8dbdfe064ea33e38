import torch

from qkzoo.analysis.size import measure_size
from qkzoo.analysis.study import Size
from qkzoo.kan import KANLayer
from qkzoo.zoo import QCNN, HNNQCn


def test_a_circuit_counts_its_encoding_rotations_and_cnots():
    model = QCNN((4,), 2, components=4, layers=3).eval()
    parameters = sum(parameter.numel() for parameter in model.parameters())
    assert measure_size(model, torch.rand(2, 4)) == Size(
        parameters, 4, 4 + 3 * (12 + 4), trainable=parameters
    )


def test_quanvolutions_add_up():
    model = HNNQCn((1, 8, 8), 2, ["YW4", "XYW4", "O1"], "small_cnn").eval()
    size = measure_size(model, torch.rand(2, 1, 8, 8))
    assert size.qubits == 8
    assert size.gates >= (4 + 4) + (8 + 4)  # the encoding and a rotation a qubit, besides CNOTs


def test_pruned_edges_have_no_parameters():
    layer = KANLayer(3, 2, grid=5, k=3)
    layer.mask[0] = 0
    assert measure_size(layer, torch.rand(2, 3)) == Size(4 * (8 + 2), 0, 0, trainable=4 * (8 + 2))


def test_frozen_parameters_are_not_trainable():
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(11)))
    model[0].requires_grad_(False)
    size = measure_size(model, torch.rand(2, 2), frozen=["1", "2.bias"])
    assert (size.parameters, size.trainable) == (66, 66 - 6 - 6 - 2)
