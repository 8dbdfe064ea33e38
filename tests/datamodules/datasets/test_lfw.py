import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from miniatures.lfw import write
from PIL import Image
from sklearn.datasets import fetch_lfw_people

from qkzoo.datamodules import LFW
from qkzoo.datamodules.datasets import lfw

PHOTOGRAPHS = Path("root/lfw_home/lfw_funneled")


@pytest.fixture(autouse=True)
def few(isolated):
    write(Path("root"), {"Ada_Lovelace": 5, "Ada-Mae_Byron": 4, "Alan_Turing": 2})


def load(**options):
    return LFW(**{"root": "root", "min_faces": 3, **options}).samples


@pytest.mark.parametrize(("resize", "shape"), [(0.4, (1, 50, 37)), (0.25, (1, 31, 23))])
def test_faces_labels_and_order_are_scikit_learns_despite_stray_files(resize, shape):
    for name in ("pairs.txt", "pairsDevTrain.txt", "pairsDevTest.txt"):
        (PHOTOGRAPHS.parent / name).touch()
    expected = fetch_lfw_people(data_home="root", min_faces_per_person=3, resize=resize)
    (PHOTOGRAPHS / "Alan_Turing" / ".DS_Store").touch()
    samples = load(resize=resize)
    assert samples.inputs.shape == (9, *shape)
    np.testing.assert_array_equal(samples.inputs[:, 0], expected.images)
    np.testing.assert_array_equal(samples.labels, expected.target)
    assert samples.class_names == expected.target_names.tolist()


def test_a_changed_photograph_is_noticed_and_a_broken_one_named():
    assert not (load().inputs == 1).all((1, 2, 3)).any()
    photograph = PHOTOGRAPHS / "Ada_Lovelace" / "Ada_Lovelace_0002.jpg"
    Image.new("RGB", (250, 250), "white").save(photograph)
    assert (load().inputs == 1).all((1, 2, 3)).sum() == 1
    photograph.write_bytes(photograph.read_bytes()[:700])
    with pytest.raises(ValueError, match=r"root.*Ada_Lovelace_0002\.jpg is not a readable image"):
        load()


def test_predict_crops_photographs_as_training_did_and_leaves_crops_whole():
    data, model = LFW(root="root", min_faces=1), SimpleNamespace(input_shape=[1, 50, 37])
    faces, names = data.read_inputs(PHOTOGRAPHS, model)
    assert sorted(f.tobytes() for f in faces) == sorted(f.tobytes() for f in data.samples.inputs)
    with Image.open(names[0]) as photograph:
        photograph.crop(lfw.FACE).save("crop.png")
    np.testing.assert_array_equal(data.read_inputs(Path("crop.png"), model)[0], faces[:1])


def test_missing_data_is_downloaded_or_the_error_says_where_to_put_it(server, monkeypatch):
    monkeypatch.setattr(lfw, "URL", f"{server}/lfw.tar.gz")
    with pytest.raises(OSError, match=rf"get {server}/lfw.tar.gz .*lfw_home.lfw-funneled\.tgz"):
        load(root="empty")
    archive = shutil.make_archive("served/lfw", "gztar", PHOTOGRAPHS.parent, PHOTOGRAPHS.name)
    monkeypatch.setattr(lfw, "MD5", hashlib.md5(Path(archive).read_bytes()).hexdigest())
    np.testing.assert_array_equal(load(root="empty").inputs, load().inputs)


@pytest.mark.parametrize(
    ("options", "message"), [({"min_faces": 5}, "use at most 4"), ({"resize": 50}, "is a scale")]
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        load(**options)
