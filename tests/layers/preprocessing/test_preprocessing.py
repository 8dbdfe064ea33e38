import torch
from torch import nn

from qkzoo.layers.preprocessing import Standardize, fit_preprocessing


def test_statistics_pool_the_axes_of_size_one_whatever_the_batches():
    images = torch.randn(50, 3, 4, 4, generator=torch.Generator().manual_seed(0)) + 1000
    images[:, 2] = 0.1
    layer = Standardize((3, 1, 1))
    fit_preprocessing(layer, lambda: images.split(7))
    std, mean = torch.std_mean(images.double(), (0, 2, 3), correction=0)
    torch.testing.assert_close(layer.mean.flatten(), mean.float())
    torch.testing.assert_close(layer.std.flatten()[:2], std[:2].float(), atol=1e-4, rtol=0)
    assert layer.std[2] == 1


def test_layers_are_fitted_once_in_data_order_and_nothing_else_changes():
    class Backwards(nn.Module):
        def __init__(self):
            super().__init__()
            self.second, self.first = Standardize((2,)), Standardize((2,))
            self.norm = nn.BatchNorm1d(2)

        def forward(self, x):
            return self.second(self.norm(self.first(x)) * 3)

    model, x = Backwards(), torch.tensor([[1.0, 5.0], [3.0, 9.0]])
    fit_preprocessing(model, lambda: [x])
    fit_preprocessing(model, lambda: [x + 100])
    assert model.first.mean.tolist() == [2, 7]
    torch.testing.assert_close(model.second.std, torch.full((2,), 3.0), atol=1e-4, rtol=0)
    assert model.norm.training
    assert model.norm.num_batches_tracked == 0
