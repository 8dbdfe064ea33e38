"""One KAN edge as gates on one wire: RY(c_0), RZ(theta), RY(c_1), ... RZ(theta), RY(c_degree).

With theta = arccos(x), the wire's <Z> is a polynomial in x of that degree, and every polynomial
within [-1, 1] has such angles. They are not its coefficients.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from qkzoo.kan import chebyshev, sine

Encoding = Literal["arccos", "sine"]
EDGE = 0.9999  # arccos has no finite slope at 1
_CIRCLE = 1024  # points at which a polynomial is factorised


def data_angles(x: Tensor, degree: int, encoding: Encoding) -> Tensor:
    """Return theta for each upload: (...) in [-1, 1] -> (..., degree)."""
    if encoding == "sine":
        return sine(x, degree, constant=False)
    return x.clamp(-EDGE, EDGE).arccos().unsqueeze(-1).expand(*x.shape, degree)


def upload(angles: Tensor, thetas: Sequence[Tensor], wire: int) -> None:
    """Queue an edge's gates, given its degree + 1 angles and its input's thetas."""
    import pennylane as qml

    for position, theta in enumerate(thetas):
        qml.RY(angles[position], wire)
        qml.RZ(theta, wire)
    qml.RY(angles[len(thetas)], wire)


def response(angles: Tensor, thetas: Tensor) -> Tensor:
    """Return each edge's <Z> on a wire of its own: (E, degree + 1), (B, E, degree) -> (B, E)."""
    x, y, z = angles[:, 0].sin(), angles.new_zeros(()), angles[:, 0].cos()  # the Bloch vector
    for angle, theta in zip(angles.T[1:], thetas.unbind(-1), strict=True):
        x, y = x * theta.cos() - y * theta.sin(), x * theta.sin() + y * theta.cos()
        x, z = x * angle.cos() + z * angle.sin(), z * angle.cos() - x * angle.sin()
    return z


def angles_for(coefficients: Tensor) -> Tensor:
    """Return the angles whose <Z> is a Chebyshev series, (E, degree + 1), that lies in (-1, 1).

    The wire's two amplitudes are polynomials in exp(i theta), with squared moduli (1 + <Z>) / 2 and
    (1 - <Z>) / 2. Each is found from its cepstrum; then the gates are peeled off from the last.
    """
    degree = coefficients.shape[1] - 1
    circle = torch.arange(_CIRCLE, dtype=torch.float64) * (2 * torch.pi / _CIRCLE)
    values = coefficients.double() @ chebyshev(circle.cos(), degree).T
    cepstrum = torch.fft.ifft((torch.stack([1 + values, 1 - values]) / 2).log())
    cepstrum[..., 0] /= 2
    cepstrum[..., _CIRCLE // 2 :] = 0
    zero, one = torch.fft.ifft(torch.fft.fft(cepstrum).exp()).real[..., : degree + 1]
    angles = []
    for _ in range(degree + 1):
        # Undone, this RY leaves |1> no constant term and |0> no top term, so RZ can be undone too.
        half = torch.atan2(one[:, :1], zero[:, :1])
        zero, one = zero * half.cos() + one * half.sin(), one * half.cos() - zero * half.sin()
        zero, one = zero[:, :-1], one[:, 1:]
        angles.append(2 * half)
    return torch.cat(angles[::-1], 1).to(coefficients.dtype)
