import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from miniatures.medmnist import write_medmnist

from qkzoo.datamodules import CIFAR10, Arrays, MedMNIST
from qkzoo.datamodules.readers import npz

IMAGES = np.random.default_rng(0).integers(256, size=(12, 6, 5, 3), dtype=np.uint8)
LABELS = np.arange(12) % 3


def arrays(**content):
    np.savez("data.npz", **content)
    return Arrays(path="data.npz").samples


@pytest.mark.parametrize(
    "content",
    [
        {"X": IMAGES, "y": LABELS},
        {"x": IMAGES.transpose(0, 3, 1, 2), "Y": LABELS[:, None].astype(float)},
        {"images": IMAGES.astype(np.int64), "labels": np.eye(3)[LABELS]},
        {"X": np.asfortranarray(IMAGES), "y": np.array([b"0", b"1 ", b"2"])[LABELS]},
        {"x_train": IMAGES[:9], "y_train": LABELS[:9], "x_test": IMAGES[9:], "y_test": LABELS[9:]},
    ],
)
def test_arrays_as_people_save_them_read_alike(content):
    samples = arrays(**content)
    assert samples.inputs.dtype == np.uint8
    assert np.array_equal(samples.inputs, IMAGES.transpose(0, 3, 1, 2))
    assert (samples.labels.tolist(), samples.class_names) == (LABELS.tolist(), ["0", "1", "2"])


def test_byte_features_are_not_scaled_like_pixels():
    samples = arrays(X=IMAGES[:, 0, 0], y=LABELS * 10 - 10)
    assert samples.inputs.dtype == np.float32
    assert np.array_equal(samples.inputs, IMAGES[:, 0, 0])
    assert samples.class_names == ["-10", "0", "10"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"data": IMAGES}, "use X and y"),
        ({"X": IMAGES, "y": LABELS[1:]}, "X has shape"),
        ({"X": IMAGES * 1.0, "y": LABELS}, "floats from 0 to 1"),
        ({"X": IMAGES[:, :3], "y": LABELS}, "--data.channels"),
        ({"X": IMAGES, "y": LABELS / 2}, "whole numbers"),
        ({"X": IMAGES, "y": np.ones((12, 3))}, "multi-label"),
        ({"X": IMAGES, "y": LABELS.astype(object)}, r"\.astype\(str\)"),
        ({"X": np.where(LABELS == 2, np.inf, 1), "y": LABELS}, "sample 2 has an infinite"),
        ({"X": np.zeros(1001), "y": np.arange(1001)}, "the limit is 1000"),
    ],
)
def test_unclear_arrays_are_refused_by_cause(content, expected):
    with pytest.raises(ValueError, match=expected):
        arrays(**content)


@pytest.mark.parametrize("damage", ["cut", "flipped", "html"])
def test_a_corrupt_archive_is_named(damage):
    path = write_medmnist(Path("medmnist/dermamnist.npz"))
    whole = path.read_bytes()
    flipped = whole[:5000] + bytes(100) + whole[5100:]
    path.write_bytes({"cut": whole[:5000], "flipped": flipped, "html": b"<html>"}[damage])
    with pytest.raises(ValueError, match=r"dermamnist\.npz is corrupt"):
        MedMNIST(root=".").load()


def test_a_large_archive_is_mapped_from_a_cache_that_follows_the_file(monkeypatch):
    path = write_medmnist(Path("medmnist/breastmnist_64.npz"), 2, (64, 64))
    data = MedMNIST(root=".", name="breastmnist", size=64)
    in_memory = data.load()
    monkeypatch.setattr(npz, "IN_MEMORY_BYTES", 0)
    assert isinstance(data.load().inputs, np.memmap)
    assert np.array_equal(data.load().inputs, in_memory.inputs)
    assert in_memory.class_names == ["malignant", "normal, benign"]
    write_medmnist(path, 2, (64, 64), sizes=(3, 1, 1))
    assert data.load().inputs.shape == (10, 1, 64, 64)


@pytest.mark.parametrize("name", ["chestmnist", "organmnist3d", "derma"])
def test_other_medmnist_sets_are_refused(name):
    with pytest.raises(ValueError, match=r"choose from pathmnist, dermamnist.*organsmnist$"):
        MedMNIST(name=name).load()


def md5(path):
    return hashlib.md5(Path(path).read_bytes()).hexdigest()


def test_medmnist_downloads_only_a_whole_file_and_only_once(server, monkeypatch):
    from medmnist import INFO

    monkeypatch.setitem(INFO["dermamnist"], "url", f"{server}/derma.npz")
    with pytest.raises(OSError, match=f"get {server}/derma.npz and save it as .*dermamnist.npz"):
        MedMNIST(root="root").load()
    served = write_medmnist(Path("served/derma.npz"))
    with pytest.raises(OSError, match="wrong checksum"):
        MedMNIST(root="root").load()
    assert not list(Path("root").rglob("*.npz"))

    monkeypatch.setitem(INFO["dermamnist"], "MD5", md5(served))
    assert MedMNIST(root="root").input_shape == (3, 28, 28)
    served.unlink()
    assert MedMNIST(root="root").num_classes == 7


def test_cifar10_downloads_and_unpacks(server, data_root, monkeypatch):
    from torchvision import datasets

    archive = shutil.make_archive("served/cifar", "gztar", data_root, "cifar-10-batches-py")
    monkeypatch.setattr(datasets.CIFAR10, "url", f"{server}/cifar.tar.gz")
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(archive))
    data = CIFAR10(root="root")
    assert (data.input_shape, data.samples.class_names[9]) == ((3, 32, 32), "thing 9")
    assert data.split.test.tolist() == list(range(50, 60))

    Path("root/cifar-10-batches-py/data_batch_3").write_bytes(b"\x80")
    with pytest.raises(ValueError, match="corrupt"):
        data.load()


def test_real_dermamnist_keeps_its_split_or_drops_shared_lesions(real_data):
    plain = MedMNIST(root=str(real_data)).split
    assert [len(rows) for rows in (plain.train, plain.val, plain.test)] == [7007, 1003, 2005]

    data = MedMNIST(root=str(real_data), groups=str(real_data / "medmnist/dermamnist_ids.csv"))
    lesions, split = data.samples.groups, data.split
    assert np.isin(lesions[plain.test], lesions[plain.train]).sum() == 693
    assert not np.isin(lesions[split.test], lesions[np.r_[split.train, split.val]]).any()
