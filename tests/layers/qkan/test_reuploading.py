import pennylane as qml
import pytest
import torch

from qkzoo.kan import chebyshev
from qkzoo.layers.qkan.reuploading import angles_for, data_angles, response, upload

X = torch.linspace(-0.99, 0.99, 21, dtype=torch.float64)


@pytest.mark.parametrize("encoding", ["arccos", "sine"])
def test_the_response_is_what_pennylane_measures(encoding):
    angles = torch.randn(1, 5, generator=torch.Generator().manual_seed(0)).double()
    thetas = data_angles(X, 4, encoding)

    @qml.qnode(qml.device("default.qubit"))
    def circuit():
        upload(angles[0], thetas.unbind(1), 0)
        return qml.expval(qml.Z(0))

    torch.testing.assert_close(response(angles, thetas[:, None])[:, 0], circuit())


@pytest.mark.parametrize("degree", [1, 4, 16])
def test_any_bounded_polynomial_has_angles(degree):
    coefficients = torch.randn(30, degree + 1, generator=torch.Generator().manual_seed(0)).double()
    coefficients[0, 1:] = 0  # a constant
    everywhere = chebyshev(torch.linspace(-1, 1, 2001).double(), degree)
    coefficients *= 0.98 / (coefficients @ everywhere.T).abs().amax(1, keepdim=True)
    measured = response(angles_for(coefficients), data_angles(X[:, None], degree, "arccos"))
    torch.testing.assert_close(measured, chebyshev(X, degree) @ coefficients.T, atol=1e-3, rtol=0)
