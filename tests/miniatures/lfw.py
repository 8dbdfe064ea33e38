import numpy as np
from PIL import Image

from miniatures import class_images

# Two people pass min_faces 200, three pass 70, and all pass 10.
PEOPLE = {"Ada_Lovelace": 200, "Alan_Turing": 204, "Emmy_Noether": 70, "Grace_Hopper": 12}


def write(root, people=PEOPLE):
    labels = np.repeat(np.arange(len(people)), list(people.values()))
    coarse = iter(class_images(labels, (20, 20, 3)))
    for name, count in people.items():
        folder = root / "lfw_home" / "lfw_funneled" / name
        folder.mkdir(parents=True)
        for number in range(1, count + 1):
            photograph = Image.fromarray(next(coarse)).resize((250, 250), Image.Resampling.NEAREST)
            photograph.save(folder / f"{name}_{number:04}.jpg")
