import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from qkzoo.zoo import load


@pytest.fixture
def run(qkzoo, tiny):
    qkzoo(f"fit {tiny} --data.path shapes.npz --data.fold 3 --out run")
    return Path("run").absolute()


def probabilities(path):
    return pd.read_csv(path).filter(regex="^p_").to_numpy()


def test_a_checkpoint_alone_is_scored_on_its_own_fold_from_anywhere(qkzoo, run):
    os.chdir(run)
    qkzoo("validate --ckpt_path best.ckpt --out val")
    qkzoo("test --ckpt_path best.ckpt --data.batch_size 5 --out test")
    assert qkzoo.metrics("val") == {"val": qkzoo.metrics(run)["val"]}
    for name in ("accuracy", "auc_macro", "loss"):
        assert qkzoo.metrics("test")["test"][name] == pytest.approx(
            qkzoo.metrics(run)["test"][name]
        )


def test_the_command_line_wins_over_the_checkpoint(qkzoo, run):
    assert "do not fit" in qkzoo.refuses("test --ckpt_path run/best.ckpt --model.channels [YW4]")


def test_an_outside_test_set_is_matched_by_class_name(qkzoo, run, shapes):
    images, names = np.load(shapes).values()
    np.savez("outside.npz", x_test=~images[names != "dark"], y_test=names[names != "dark"])
    printed = qkzoo("test --ckpt_path run/best.ckpt --data.path outside.npz --out outside")
    assert "no sample: dark" in printed
    assert pd.read_csv("outside/predictions.csv").label.tolist() == list(names[names != "dark"])


def test_classes_are_never_matched_by_position(qkzoo, run, shapes):
    images, names = np.load(shapes).values()
    np.savez("coded.npz", X=~images, y=np.arange(90) % 3)
    line = "test --ckpt_path run/best.ckpt --data.path coded.npz --out outside"
    assert "--data.rename_classes '{0: NAME, 1: NAME, 2: NAME}'" in qkzoo.refuses(line)
    qkzoo(line, "--data.rename_classes", "{2: dark, 1: grey, 0: light}")
    assert pd.read_csv("outside/predictions.csv").label.tolist() == list(names[::-1])


def test_another_file_is_scored_whole_and_a_moved_one_on_its_fold(qkzoo, run, shapes):
    images, names = np.load(shapes).values()
    np.savez("outside.npz", X=255 - images[:7], y=names[:7])
    qkzoo("test --ckpt_path run/best.ckpt --data.path outside.npz --out outside")
    assert qkzoo.metrics("outside")["test"]["samples"] == 7
    shapes.rename("moved.npz")
    qkzoo("test --ckpt_path run/best.ckpt --data.path moved.npz --out moved")
    assert qkzoo.metrics("moved")["test"] == qkzoo.metrics(run)["test"]


def test_data_that_has_changed_is_refused_unless_its_split_is_the_same(qkzoo, run, shapes):
    images, names = np.load(shapes).values()
    np.savez(shapes, X=images[3:], y=names[3:])
    assert "has changed since" in qkzoo.refuses("test --ckpt_path run/best.ckpt")
    np.savez(shapes, X=images | 1, y=names)  # as another decoder might round them
    with pytest.warns(UserWarning, match="in the same order"):
        qkzoo("test --ckpt_path run/best.ckpt --out rounded")
    assert qkzoo.metrics("rounded")["test"]["samples"] == 18


def test_predict_gives_the_models_probabilities_for_arrays_and_images(qkzoo, run, shapes):
    images = np.load(shapes)["X"][:3]
    shapes.unlink()
    np.savez("new.npz", X=images)
    Path("pictures").mkdir()
    Image.fromarray(images[0]).convert("RGBA").save("pictures/a é.PNG")
    Image.fromarray(images[1].astype(np.uint16) * 257).save("pictures/b.tif")
    upright = Image.Exif()
    upright[274] = 6
    Image.fromarray(np.rot90(images[2])).save("pictures/c.png", exif=upright)
    for junk in (".DS_Store", "Thumbs.db", "._a.png"):
        Path("pictures", junk).write_text("junk")

    qkzoo("predict --ckpt_path run/best.ckpt --input new.npz --out rows.csv")
    qkzoo("predict --ckpt_path run/best.ckpt --input pictures --out files.csv")

    expected = load("run/best.ckpt")(torch.tensor(images)[:, None] / 255).softmax(1).detach()
    for out in ("rows.csv", "files.csv"):
        np.testing.assert_allclose(probabilities(out), expected, atol=1e-6)
    assert pd.read_csv("rows.csv").input.tolist() == [0, 1, 2]
    assert pd.read_csv("files.csv").input[0] == str(Path("pictures/a é.PNG"))


def test_predict_refuses_bad_input_and_overwrites_only_its_own_output(qkzoo, run):
    predict = "predict --ckpt_path run/best.ckpt --input"
    np.save("wide.npy", np.zeros((2, 9, 9)))
    Path("broken.png").write_text("no image")
    assert "shape (1, 8, 8), not (9, 9)" in qkzoo.refuses(f"{predict} wide.npy")
    assert "broken.png is not a readable image" in qkzoo.refuses(f"{predict} broken.png")
    assert "not from predict" in qkzoo.refuses(f"{predict} shapes.npz --out run/predictions.csv")
    qkzoo(f"{predict} shapes.npz")
    assert "90 predictions" in qkzoo(f"{predict} shapes.npz")
