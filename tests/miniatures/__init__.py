"""Tiny datasets in their real formats. Each module's ``write(root)`` adds one to a data folder."""

import numpy as np


def class_images(labels, shape, seed=0):
    """Noisy uint8 images whose brightness tells the class."""
    level = (40 + 150 * labels / labels.max()).reshape(-1, *[1] * len(shape))
    noise = np.random.default_rng(seed).normal(0, 20, (len(labels), *shape))
    return (level + noise).clip(0, 255).astype(np.uint8)
