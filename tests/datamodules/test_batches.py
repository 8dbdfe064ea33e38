import numpy as np
import pytest
import torch

from qkzoo.datamodules import Arrays, Augment
from qkzoo.datamodules.batches import Batches


def rows_of(count, batch_size, **options):
    rows = np.arange(count)
    batches = Batches(rows[:, None] * 2.0, rows % 2, rows, batch_size, **options)
    served = list(batches)
    assert len(served) == len(batches)
    assert all(torch.equal(batch.inputs[:, 0], batch.rows.double() * 2) for batch in served)
    return [batch.rows.tolist() for batch in served]


@pytest.mark.parametrize(
    ("count", "batch_size", "sizes"),
    [(9, 4, [4, 5]), (10, 4, [4, 4, 2]), (8, 4, [4, 4]), (1, 4, [1]), (3, 1, [1, 1, 1])],
)
def test_a_last_batch_of_one_joins_the_one_before(count, batch_size, sizes):
    assert [len(rows) for rows in rows_of(count, batch_size)] == sizes


def test_ranks_get_equal_shares_that_cover_every_row():
    shuffle = {"shuffle": lambda: np.random.default_rng(0), "world_size": 2}
    shares = [np.concatenate(rows_of(11, 4, rank=rank, **shuffle)) for rank in (0, 1)]
    assert len(shares[0]) == len(shares[1]) == 6
    assert set(np.concatenate(shares)) == set(range(11))


def test_flips_are_drawn_for_each_sample():
    images = torch.arange(4.0).view(1, 1, 2, 2).repeat(64, 1, 1, 1)
    flipped = Augment(hflip=True, vflip=True)(images, np.random.default_rng(0))
    kinds = {tuple(image.flatten().tolist()) for image in flipped}
    assert kinds == {(0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0)}


def test_rotation_keeps_distances_on_an_oblong_image_and_stays_within_its_angle():
    y, x = torch.meshgrid(torch.arange(41.0) - 20, torch.arange(61.0) - 30, indexing="ij")
    spot = (-((x - 10) ** 2 + y**2) / 4).exp().expand(32, 1, -1, -1)
    turned = Augment(rotation=40)(spot, np.random.default_rng(0))[:, 0]
    centre = (turned * torch.complex(x, y)).sum((1, 2)) / turned.sum((1, 2))
    torch.testing.assert_close(centre.abs(), torch.full((32,), 10.0), atol=0.05, rtol=0)
    assert 30 < centre.angle().abs().max().rad2deg() <= 40.1


def test_vectors_are_left_as_they_are():
    vectors = torch.eye(4)
    assert Augment(hflip=True, shift=0.1)(vectors, np.random.default_rng(0)) is vectors


@pytest.mark.parametrize(("least", "sizes"), [(1, {64, 6}), (5, {14}), (50, {8, 6})])
def test_small_data_can_be_given_more_training_batches(least, sizes):
    np.savez("a.npz", X=np.arange(102.0), y=np.arange(102) % 2)
    data = Arrays(path="a.npz", batch_size=64, min_batches=least)
    assert {len(batch.rows) for batch in data.train_dataloader()} == sizes
    assert len(data.test_dataloader()) == 1
