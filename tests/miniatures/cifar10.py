import pickle

import numpy as np

from miniatures import class_images


def write(root):
    folder = root / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    labels = np.arange(10)
    for seed, name in enumerate([*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]):
        batch = {"data": class_images(labels, (3072,), seed), "labels": labels.tolist()}
        (folder / name).write_bytes(pickle.dumps(batch))
    names = [f"thing {label}" for label in labels]
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": names}))
