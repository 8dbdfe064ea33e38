import pytest
import torch

from qkzoo.kan import KAN


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def curvy():
    """Builds a KAN whose splines matter as much as its SiLUs."""

    def build(width, **options):
        kan = KAN(width, **options)
        with torch.no_grad():
            for layer in kan.layers:
                layer.coef.normal_(0, 0.5)
                layer.scale_spline.mul_(0.5 + torch.rand_like(layer.scale_spline))
        return kan

    return build


@pytest.fixture
def make_pykan():
    """Builds a pykan model with large splines and grids adapted to x."""
    from kan import MultKAN

    def build(width, x, **options):
        options = {"grid": 5, "noise_scale": 3.0, "auto_save": False} | options
        model = MultKAN(list(width), **options)
        model.update_grid(x)
        return model

    return build


@pytest.fixture
def train():
    def run(kan, x, y, steps, lr=0.02, penalty=None):
        optimizer = torch.optim.Adam(kan.parameters(), lr)
        for _ in range(steps):
            optimizer.zero_grad()
            output, extra = kan.forward_with_penalty(x, penalty) if penalty else (kan(x), 0)
            ((output - y).square().mean() + extra).backward()
            optimizer.step()
        return (kan(x) - y).square().mean().item()

    return run
