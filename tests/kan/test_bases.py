import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline

from qkzoo.kan import bspline, chebyshev, least_squares, sine


@pytest.mark.parametrize("k", [0, 1, 2, 3, 5])
def test_bsplines_match_scipy_on_uneven_and_repeated_knots(k):
    knots = torch.randn(3, 2 * k + 7, dtype=torch.float64).sort().values
    knots[1, k + 2] = knots[1, k + 3]
    x = 2 * torch.randn(200, 3, dtype=torch.float64)
    values = bspline(x, knots, k)
    assert values.shape == (200, 3, k + 6)
    for i in range(3):
        for n in range(k + 6):
            element = BSpline.basis_element(knots[i, n : n + k + 2].numpy(), extrapolate=False)
            expected = np.nan_to_num(element(x[:, i].numpy()))
            np.testing.assert_allclose(values[:, i, n], expected, atol=1e-12)


def test_chebyshev_polynomials_are_cosines_of_multiple_angles():
    x = torch.linspace(-1, 1, 50, dtype=torch.float64)
    torch.testing.assert_close(chebyshev(x, 4), (x.acos()[:, None] * torch.arange(5)).cos())
    assert chebyshev(x, 0).shape == (50, 1)


def test_sine_terms_have_the_papers_phases():
    x, n = torch.randn(7, 2), torch.arange(1, 5)
    waves = torch.sin(n * x[..., None] + 0.779897 * n)
    torch.testing.assert_close(sine(x, 4, constant=False), waves)
    torch.testing.assert_close(sine(x, 4), torch.cat([torch.ones(7, 2, 1), waves], -1))


def test_least_squares_recovers_coefficients_and_survives_a_constant_input():
    x = torch.stack([torch.linspace(-1, 1, 500), torch.full((500,), 0.3)])
    design, coef = chebyshev(x, 4), torch.randn(2, 5, 3)
    fitted = least_squares(design, design @ coef)
    torch.testing.assert_close(fitted[0], coef[0])
    torch.testing.assert_close(design @ fitted, design @ coef)
    assert fitted[1].norm() < coef[1].norm()
