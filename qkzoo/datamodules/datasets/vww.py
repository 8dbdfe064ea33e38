"""Visual Wake Words (Chowdhery et al. 2019): whether a COCO image shows a person."""

import filecmp
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.datasets.image_folder import Labelled, decode, image_shape, scan
from qkzoo.datamodules.samples import Samples
from qkzoo.errors import InputError

SITE = "http://images.cocodataset.org"
LEAST_SHARE = 0.005  # of the image, which a person's box must exceed
CLASSES = "no_person", "person"


@dataclass(kw_only=True, eq=False)
class VWW(KFoldDataModule):
    """Colour photographs with and without a person, from class folders or from COCO."""

    published = True

    path: str | None = None
    """A folder of person/ and no_person/, or of COCO. By default <root>/vww, or <root>/coco."""
    size: int = 128
    """The side that every image is stretched to."""

    def load(self) -> Samples:
        shape, source = image_shape(self.size), self._source()
        if any(source.glob("annotations/instances_*.json")):
            return decode(read_coco(source), shape, self.folder, self.pixel_ranges)
        parts = scan(source, self.folder)
        for part in parts.values():
            for file, name in part.items():
                part[file] = _class_name(name, source)
        return decode(_disjoint(parts), shape, self.folder, self.pixel_ranges)

    def _source(self) -> Path:
        if self.path is not None:
            return Path(self.path)
        folders, coco = self.folder / "vww", self.folder / "coco"
        if folders.is_dir():
            return folders
        if any(coco.glob("annotations/instances_*.json")):
            return coco
        raise FileNotFoundError(
            f"Visual Wake Words is missing; unzip {SITE}/zips/train2017.zip (18 GB), "
            f"{SITE}/zips/val2017.zip and {SITE}/annotations/annotations_trainval2017.zip into "
            f"{coco}, or put person/ and no_person/ folders in {folders}"
        )


def read_coco(folder: Path) -> dict[str, Labelled]:
    """Label the latest year's images. COCO's validation images are the test split."""
    years = [path.stem[-4:] for path in folder.glob("annotations/instances_train????.json")]
    year = max(years, default="2017")
    return {
        split: label_images(folder / "annotations" / f"instances_{name}.json", folder / name)
        for split, name in (("train", f"train{year}"), ("test", f"val{year}"))
    }


def label_images(annotations: Path, folder: Path) -> Labelled:
    """Call an image "person" if one person's box covers more than 0.5% of it."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing; unzip {SITE}/zips/{folder.name}.zip there")
    try:
        coco = json.loads(annotations.read_bytes(), object_hook=_without_outline)
        person = {kind["id"] for kind in coco["categories"] if kind["name"] == "person"}
        pixels = {image["id"]: image["width"] * image["height"] for image in coco["images"]}
        occupied = {
            found["image_id"]
            for found in coco["annotations"]
            if found["category_id"] in person
            and found["bbox"][2] * found["bbox"][3] > LEAST_SHARE * pixels[found["image_id"]]
        }
        labelled = {
            folder / image["file_name"]: CLASSES[image["id"] in occupied]
            for image in sorted(coco["images"], key=lambda image: image["id"])
        }
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{annotations} is missing or not COCO's instance annotations ({error}); "
            f"get {SITE}/annotations/annotations_trainval{folder.name[-4:]}.zip"
        ) from error
    if missing := [file for file in labelled if not file.exists()]:
        raise FileNotFoundError(
            f"{len(missing)} annotated images are missing, such as {missing[0]}; "
            f"unzip {SITE}/zips/{folder.name}.zip again"
        )
    return labelled


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop the polygons as they are parsed: COCO's would take gigabytes."""
    entry.pop("segmentation", None)
    return entry


def _class_name(name: str, source: Path) -> str:
    plain = name.lower().replace("_", "").replace("-", "").replace(" ", "")
    if plain not in ("person", "noperson", "nonperson", "notperson"):
        raise InputError(
            f"{source} has the class {name!r}; name the folders person and no_person, "
            "or use --data ImageFolder"
        )
    return CLASSES[plain == "person"]


def _disjoint(parts: dict[str, Labelled]) -> dict[str, Labelled]:
    """Keep a file that several splits hold only in the last: test, or else validation."""
    later: dict[str, Path] = {}
    kept = {}
    for split, part in reversed(parts.items()):
        kept[split] = {
            file: name
            for file, name in part.items()
            if file.name not in later or not filecmp.cmp(file, later[file.name], shallow=False)
        }
        later = {file.name: file for file in part} | later
    return {split: kept[split] for split in parts if kept[split]}
