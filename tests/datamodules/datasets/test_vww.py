import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from miniatures.vww import write
from PIL import Image

from qkzoo.datamodules import VWW
from qkzoo.datamodules.datasets.vww import read_coco

PERSON, DOG = 1, 18
# The boxes in a 200x100 image, of which 0.5% is 100 pixels; and its label.
SCENES = [
    ([(PERSON, 10, 10.1)], 1),
    ([(PERSON, 10, 10)], 0),
    ([(PERSON, 9, 9), (PERSON, 9, 9)], 0),
    ([(DOG, 90, 90)], 0),
    ([(DOG, 90, 90), (PERSON, 2, 2), (PERSON, 50, 50)], 1),
    ([], 0),
]


@pytest.fixture
def coco(isolated):
    (folder := Path("root/coco/annotations")).mkdir(parents=True)
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 200, "height": 100} for i in range(6)]
    boxes = [
        {"image_id": i, "category_id": kind, "bbox": [0, 0, *size], "area": 1, "segmentation": []}
        for i, (scene, _) in enumerate(SCENES)
        for kind, *size in scene
    ]
    kinds = [{"id": PERSON, "name": "person"}, {"id": DOG, "name": "dog"}]
    for split in ("train2017", "val2017"):
        content = {"images": images, "annotations": boxes, "categories": kinds}
        (folder / f"instances_{split}.json").write_text(json.dumps(content))
        (folder.parent / split).mkdir()
        for image in images:
            Image.new("L", (200, 100)).save(folder.parent / split / image["file_name"])
    return folder.parent


def test_one_box_of_over_half_a_percent_makes_a_person(coco):
    data = VWW(root="root", size=8)
    assert data.samples.class_names == ["no_person", "person"]
    assert data.samples.labels.tolist() == [label for _, label in SCENES] * 2
    assert data.input_shape == (3, 8, 8)
    assert data.split.test.tolist() == list(range(6, 12))
    assert sorted([*data.split.train, *data.split.val]) == list(range(6))


def test_real_coco_labels_are_the_expected_ones(real_data):
    shutil.unpack_archive(real_data / "coco.tar.gz", filter="data")
    expected = pd.read_csv("coco/expected_labels.csv").set_index("file_name")["label_bbox"]
    parts = read_coco(Path("coco")).values()
    labels = {file.name: int(name == "person") for part in parts for file, name in part.items()}
    assert labels == expected.to_dict()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda coco: shutil.rmtree(coco), r"train2017\.zip.*root.coco, or put person/"),
        (lambda coco: shutil.rmtree(coco / "val2017"), r"val2017 is missing; unzip http"),
        (lambda coco: (coco / "val2017/3.jpg").unlink(), r"missing, such as .*3\.jpg"),
        (
            lambda coco: (coco / "annotations/instances_val2017.json").write_text("{}"),
            r"instances_val2017\.json is missing or not COCO's",
        ),
    ],
)
def test_incomplete_coco_is_refused_with_the_way_out(coco, damage, message):
    damage(coco)
    with pytest.raises((OSError, ValueError), match=message):
        VWW(root="root").load()


def test_test_images_leave_the_validation_folder_but_namesakes_stay():
    write(Path("root"))
    shutil.copytree("root/vww/test", "root/vww/val", dirs_exist_ok=True)
    Image.new("RGB", (8, 8)).save("root/vww/val/person/test_1.jpg")
    splits = VWW(root="root", size=8).samples.splits
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 12, "val": 5, "test": 4}


def test_folders_need_no_splits_but_need_the_two_classes():
    write(Path("root"))
    Path("root/vww/train/no_person").rename("root/vww/train/non_person")
    samples = VWW(root="root", path="root/vww/train", size=8).samples
    assert (samples.class_names, samples.labels.sum()) == (["no_person", "person"], 6)
    Path("root/vww/train/non_person").rename("root/vww/train/cat")
    with pytest.raises(ValueError, match=r"'cat'.*ImageFolder"):
        VWW(root="root", path="root/vww/train").load()
