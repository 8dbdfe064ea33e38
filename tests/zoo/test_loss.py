import pytest
import torch

from qkzoo.zoo import Loss


def test_mse_for_two_classes_is_that_of_a_bounded_output_against_minus_and_plus_one():
    odds, labels = torch.tensor([-2.0, 0.3, 1.5]), torch.tensor([0, 0, 1])
    logits = torch.stack([torch.zeros(3), odds], 1)
    errors = ((odds / 2).tanh() - (2 * labels - 1)) ** 2
    torch.testing.assert_close(Loss(kind="mse")(logits, labels, None), errors.mean())
    weighted = Loss(kind="mse")(logits, labels, torch.tensor([1.0, 3.0]))
    torch.testing.assert_close(weighted, errors @ torch.tensor([0.2, 0.2, 0.6]))


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_mse_is_least_at_the_true_probabilities(smoothing):
    labels = torch.tensor([0] * 6 + [1] * 3 + [2])
    shares = (1 - smoothing) * torch.tensor([0.6, 0.3, 0.1]) + smoothing / 3
    logits = shares.log().requires_grad_()
    Loss(None, smoothing, "mse")(logits.expand(10, 3), labels, None).backward()
    assert logits.grad.abs().max() < 1e-6
