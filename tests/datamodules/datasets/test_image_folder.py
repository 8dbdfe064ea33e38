import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from qkzoo.datamodules import ImageFolder


def fill(folder, *classes, count=2):
    """Give each class pictures of mixed sizes and kinds, and a file manager's litter."""
    random = np.random.default_rng(0)
    for name in classes:
        (place := Path(folder, name)).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(256, size=(*random.integers(10, 90, 2), 3), dtype=np.uint8)
            mode, suffix = [("RGB", "JPG"), ("L", "png"), ("RGBA", "PNG"), ("P", "gif")][number % 4]
            Image.fromarray(pixels).convert(mode).save(place / f"photo n°{number}.{suffix}")
        for litter in (place / "Thumbs.db", place / ".DS_Store", place.parent / ".DS_Store"):
            litter.write_bytes(b"\0")


def load(**options):
    return ImageFolder(**{"path": "pictures", "root": "root", "size": 8, **options}).samples


def test_classes_are_folders_and_size_and_colour_are_options():
    fill("pictures", "crème brûlée", "test", "10", "9")
    samples = load(size=(6, 9), greyscale=True)
    assert samples.class_names == ["crème brûlée", "test", "9", "10"]
    assert samples.inputs.shape == (8, 1, 6, 9)
    assert samples.splits == {}
    assert load().inputs.shape == (8, 3, 8, 8)


def test_split_folders_share_their_classes_however_the_accents_are_stored():
    fill("pictures/Train", "café", "thé", count=3)
    fill("pictures/validation", unicodedata.normalize("NFD", "thé"))
    fill("pictures/test", "café", "thé", count=1)
    samples = load()
    assert samples.class_names == ["café", "thé"]
    labels = {split: samples.labels[rows].tolist() for split, rows in samples.splits.items()}
    assert labels == {"train": [0, 0, 0, 1, 1, 1], "val": [1, 1], "test": [0, 1]}


def test_the_cache_follows_edits_and_moves_and_is_no_class():
    fill("pictures", "a", "b")
    assert load(root="pictures").labels.tolist() == [0, 0, 1, 1]
    Image.new("RGB", (5, 5), "white").save("pictures/a/photo n°0.JPG")
    Path("pictures/a/photo n°0.JPG").rename("pictures/b/a white one.JPG")
    samples = load(root="pictures")
    assert samples.labels.tolist() == [0, 1, 1, 1]
    assert (samples.inputs[1] == 255).all()
    assert len(list(Path("pictures/cache").glob("*.npy"))) == 2  # the pixels, and their ranges


@pytest.mark.parametrize(
    ("full", "empty", "message"),
    [
        ([], [], "pictures is not a folder"),
        (["."], [], "has no class folders"),
        (["a"], [], "only the class folder a"),
        (["a", "b"], ["void"], "void holds no images"),
        (["train/a", "train/b", "test/A"], [], "'A' is in .*test but not in .*train"),
        (["train/a", "train/b", "extra/a"], [], "extra holds images but is not one of the splits"),
        (["val/a", "test/a"], [], "has val/ but no train/"),
    ],
)
def test_a_folder_that_cannot_be_meant_is_refused(full, empty, message):
    fill("pictures", *full)
    fill("pictures", *empty, count=0)
    with pytest.raises((ValueError, OSError), match=message):
        load()


def test_predict_on_the_folder_repeats_the_runs_probabilities(qkzoo):
    fill("pictures", "chat noir", "éléphant", count=12)
    data = "--data ImageFolder --data.path pictures --data.root root --data.size [10,12]"
    qkzoo(f"fit --config digits/cnn {data} --trainer.max_epochs 2 --out run")
    qkzoo("predict --ckpt_path run/best.ckpt --input pictures --out new.csv")
    run, new = pd.read_csv("run/predictions.csv"), pd.read_csv("new.csv")
    assert run["p_éléphant"].std() > 1e-4
    np.testing.assert_allclose(new["p_éléphant"][run["index"]], run["p_éléphant"], atol=2e-6)

    Path("pictures/éléphant/broken.png").write_text("")
    assert "broken.png is not a readable" in qkzoo.refuses(f"fit --config digits/cnn {data}")
