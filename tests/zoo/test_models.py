"""Every model that the zoo exports is enrolled here."""

import copy
import pickle

import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

from qkzoo import zoo

SHAPE = (3, 16, 16)
LEAST_SPREAD = 3e-3  # a hundred times the tolerance
MODELS = [kind for kind in vars(zoo).values() if isinstance(kind, type)]
MODELS = [kind for kind in MODELS if issubclass(kind, zoo.Classifier) and kind != zoo.Classifier]


@pytest.fixture(params=MODELS, ids=lambda kind: kind.__name__)
def kind(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def images():
    """Coarse patterns of differing brightness, which pooling does not average away."""
    generator = torch.Generator().manual_seed(1)
    patterns = torch.rand(48, 3, 4, 4, generator=generator)
    brightness = torch.rand(48, 1, 1, 1, generator=generator)
    return torch.nn.functional.interpolate(patterns * brightness, SHAPE[1:])


@pytest.fixture
def model(kind, images, calibrate):
    return calibrate(kind(input_shape=SHAPE, num_classes=3), images)


def spread(logits):
    """Return the logits' largest deviation from sample to sample."""
    return logits.std(0).max().item()


@pytest.mark.parametrize("classes", [2, 3])
def test_logits_have_a_column_per_class_and_every_parameter_a_gradient(kind, images, classes):
    model = kind(input_shape=SHAPE, num_classes=classes)
    assert model(images).shape == (48, classes)
    model.objective(images, torch.arange(48) % classes).backward()
    trained = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert [name for name, grad in trained.items() if grad is None] == []
    assert all(grad.isfinite().all() for grad in trained.values())


def test_a_sample_scores_the_same_alone_and_a_batch_of_one_trains(model, images):
    logits = model(images)
    assert spread(logits) > LEAST_SPREAD
    alone = torch.cat([model(image[None]) for image in images[:4]])
    torch.testing.assert_close(alone, logits[:4], atol=3e-5, rtol=1e-4)
    assert model.train()(images[:1]).isfinite().all()


def test_copies_give_the_same_logits(model, images):
    logits = model(images)
    assert spread(logits) > LEAST_SPREAD
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(images), logits)


def test_a_checkpoint_from_a_plain_trainer_restores_the_model(model, images, calibrate):
    loader = DataLoader(TensorDataset(images, torch.arange(48) % 3), batch_size=24)
    trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(model.train(), loader, loader)
    logits = calibrate(model, images)(images)
    trainer.save_checkpoint("model.ckpt")

    assert model.metrics.samples == 48
    assert torch.load("model.ckpt", weights_only=True)["qkzoo"]["format"] == 2
    restored = zoo.load("model.ckpt")
    assert not restored.training
    assert spread(logits) > LEAST_SPREAD
    torch.testing.assert_close(restored(images), logits)


def test_mixed_precision_trains_and_stays_close(model, images):
    expected = model(images)
    with torch.autocast("cpu", torch.bfloat16):
        logits, loss = model(images), model.train().objective(images, torch.arange(48) % 3)
    loss.backward()
    assert (logits - expected).square().mean().sqrt() < 0.1 * spread(expected)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
