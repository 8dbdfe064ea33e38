"""Every model that the zoo exports is enrolled here."""

import copy
import pickle

import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

from qkzoo import zoo

SHAPE = (3, 16, 16)
MODELS = [kind for kind in vars(zoo).values() if isinstance(kind, type)]
MODELS = [kind for kind in MODELS if issubclass(kind, zoo.Classifier) and kind != zoo.Classifier]


@pytest.fixture(params=MODELS, ids=lambda kind: kind.__name__)
def kind(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def images():
    return torch.rand(6, *SHAPE, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("classes", [2, 3])
def test_logits_have_a_column_per_class_and_every_parameter_a_gradient(kind, images, classes):
    model = kind(input_shape=SHAPE, num_classes=classes)
    assert model(images).shape == (6, classes)
    model.objective(images, torch.arange(6) % classes).backward()
    trained = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert [name for name, grad in trained.items() if grad is None] == []
    assert all(grad.isfinite().all() for grad in trained.values())


def test_a_sample_scores_the_same_alone_and_a_batch_of_one_trains(kind, images):
    model = kind(input_shape=SHAPE, num_classes=3)
    assert model(images[:1]).isfinite().all()
    torch.testing.assert_close(model.eval()(images[2:3]), model(images)[2:3], atol=1e-4, rtol=1e-4)


def test_copies_give_the_same_logits(kind, images):
    model = kind(input_shape=SHAPE, num_classes=3).eval()
    logits = model(images)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(images), logits)


def test_a_checkpoint_from_a_plain_trainer_restores_the_model(kind, images):
    model = kind(input_shape=SHAPE, num_classes=3)
    loader = DataLoader(TensorDataset(images, torch.arange(6) % 3), batch_size=3)
    trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(model, loader, loader)
    trainer.save_checkpoint("model.ckpt")

    assert model.metrics.samples == 6
    assert torch.load("model.ckpt", weights_only=True)["qkzoo"]["format"] == 1
    restored = zoo.load("model.ckpt")
    assert not restored.training
    torch.testing.assert_close(restored(images), model.eval()(images))


def test_mixed_precision_trains_and_stays_close(kind, images):
    model = kind(input_shape=SHAPE, num_classes=3).eval()
    expected = model(images)
    with torch.autocast("cpu", torch.bfloat16):
        logits, loss = model(images), model.train().objective(images, torch.arange(6) % 3)
    loss.backward()
    torch.testing.assert_close(logits.float(), expected, atol=0.05, rtol=0.05)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
