import numpy as np
from PIL import Image

from miniatures import class_images


def write(root):
    for seed, (split, count) in enumerate({"train": 12, "val": 4, "test": 4}.items()):
        labels = np.arange(count) % 2
        for number, pixels in enumerate(class_images(labels, (24, 32, 3), seed)):
            folder = root / "vww" / split / ("no_person", "person")[labels[number]]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{split}_{number}.jpg")
