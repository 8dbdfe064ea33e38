import warnings

import numpy as np
import pandas as pd


def write(root):
    (root / "top_tagging").mkdir(parents=True)
    for seed, (split, count) in enumerate({"train": 160, "val": 60, "test": 60}.items()):
        labels = (np.arange(count) % 5 < 3).astype(int)
        write_top(root / "top_tagging" / f"{split}.h5", momenta(particles(labels, seed)), labels)
    (root / "quark_gluon").mkdir()
    labels = np.arange(200) % 2
    np.savez(root / "quark_gluon" / "QG_jets.npz", X=particles(labels), y=labels.astype(float))


def particles(labels, seed=0, slots=30):
    """(jets, slots, pT y phi id) of 600 GeV jets with masses near 175 GeV; class 1 has more."""
    random = np.random.default_rng(seed)
    shape = (len(labels), slots)
    live = np.arange(slots) < (random.integers(8, 20, len(labels)) + 8 * labels)[:, None]
    pt = random.uniform(0.2, 1, shape) * live
    pt *= 600 / pt.sum(1, keepdims=True)
    angle = 2 * np.pi * np.arange(slots) / live.sum(1, keepdims=True)
    radius = random.normal(0.29, 0.02, (len(labels), 1)) * random.uniform(0.6, 1.4, shape)
    rapidity = random.uniform(-1, 1, (len(labels), 1)) + radius * np.cos(angle)
    phi = random.uniform(0, 2 * np.pi, (len(labels), 1)) + radius * np.sin(angle)
    return np.stack([pt, rapidity, phi, np.full(shape, 211)], -1) * live[..., None]


def momenta(jets):
    pt, rapidity, phi = np.moveaxis(jets[..., :3], -1, 0)
    parts = [np.cosh(rapidity), np.cos(phi), np.sin(phi), np.sinh(rapidity)]
    return pt[..., None] * np.stack(parts, -1)


def write_top(path, jets, labels=None, layout="table"):
    """Write (jets, slots, 4) momenta in the published schema, with 200 slots."""
    padded = np.pad(jets, ((0, 0), (0, 200 - jets.shape[1]), (0, 0))).astype(np.float32)
    columns = [f"{part}_{slot}" for slot in range(200) for part in ("E", "PX", "PY", "PZ")]
    frame = pd.DataFrame(padded.reshape(len(jets), -1), columns=columns)
    if labels is not None:
        frame = frame.assign(ttv=0, is_signal_new=labels)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pickle")  # pandas pickles the columns' names.
        frame.to_hdf(path, key="table", format=layout, complib="blosc", complevel=1)
    return path
