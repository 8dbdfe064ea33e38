import numpy as np

from miniatures import class_images


def write(root):
    write_medmnist(root / "medmnist" / "dermamnist.npz")


def write_medmnist(path, classes=7, shape=(28, 28, 3), sizes=(6, 2, 2)):
    arrays = {}
    for seed, (split, size) in enumerate(zip(("train", "val", "test"), sizes, strict=True)):
        labels = np.arange(classes * size) % classes
        arrays[f"{split}_images"] = class_images(labels, shape, seed)
        arrays[f"{split}_labels"] = labels[:, None].astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)
    return path
