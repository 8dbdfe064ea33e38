"""Pairs a trained model with data, so that it is never scored on what it has trained on."""

import logging
from dataclasses import replace

import numpy as np
from lightning.pytorch.utilities import rank_zero_warn

from qkzoo.analysis.data_options import SERVING, SPLITTING
from qkzoo.checkpoint import Provenance
from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.folds import Split
from qkzoo.datamodules.format_1 import restore_split
from qkzoo.datamodules.recognition import in_same_order, recognise, remember
from qkzoo.errors import InputError
from qkzoo.zoo import Classifier

_log = logging.getLogger(__name__)


def is_training_data(data: KFoldDataModule, model: Provenance) -> bool:
    """Whether it is the very data and split that a model was last trained on."""
    same_content = model.data_digest in (None, data.samples.digest)
    return same_content and data.fingerprint() == model.data_fingerprint


def match_data(
    data: KFoldDataModule, config: Config, model: Classifier, part: str, whole: bool = False
) -> None:
    """Make a config's data fit a model: its features, its classes, and a ``part`` it has not met.

    With ``whole``, data from another source all goes into ``part``, unless it has splits of its
    own or the config asks for one.
    """
    known, changed = model.provenance, _changed_options(config, model)
    data.use_features(known)
    data.pixel_ranges = known.pixel_ranges
    data.use_encoder(known)
    if (shape := data.samples.inputs.shape[1:]) != known.raw_shape:
        raise InputError(
            f"the model takes samples of shape {known.raw_shape}, but the data has "
            f"{shape}; use data of the size that it was trained on"
        )
    can_split = _can_split(data)
    if known.seen is None and can_split and restore_split(data, known):
        # Format 1 has no digests, but here is the data that they would have been taken from.
        seen = remember(data.samples, data.split)
        if data.samples.copies is not None:
            leave_out_seen(data, replace(known, seen=seen), part, distinctive_only=True)
    elif not (can_split and is_training_data(data, known)):
        same_order = can_split and data.fingerprint(inputs=False) == known.split_fingerprint
        _choose_part(data, known, part, changed, whole, same_order)
    if data.test_fraction > 0:
        data.split.require(part)
    elif whole:  # A final model can be drawn and exported without the part, but not scored.
        _require_held_out(data, part)
    data.use_classes(model.class_names)


def leave_out_seen(
    data: KFoldDataModule, model: Provenance, part: str, distinctive_only: bool = False
) -> None:
    """Take the samples that a model has met, and the rest of their groups, out of a part."""
    if model.seen is None:
        rank_zero_warn(
            "This checkpoint is too old to recognise its training samples. If the data shares "
            "some, the scores are too good."
        )
        return
    rows = getattr(data.split, part)
    unusable = recognise(model.seen, data.samples, distinctive_only).unusable_for(part)[rows]
    if len(rows) and unusable.all():
        raise InputError(
            f"the model has met all {len(rows):,} samples of the {part} part in training, so they "
            "would say nothing; give --data.path a file of samples that it has not seen"
        )
    if unusable.any():
        _log.info(
            f"{unusable.sum():,} of {len(rows):,} samples are left out of the {part} part, "
            "as the model met them or their groups in training."
        )
        data.split = replace(data.split, **{part: rows[~unusable]})


def _choose_part(
    data: KFoldDataModule,
    model: Provenance,
    part: str,
    changed: set[str],
    whole: bool,
    same_order: bool,
) -> None:
    """Pick what to score of data that is not exactly the model's own.

    Args:
        changed: The options of the data that are not as they were in training.
        same_order: Whether its labels and its split are those of the model's data.
    """
    found = recognise(model.seen, data.samples) if model.seen is not None else None
    complete = found is not None and found.complete
    # Edited samples cannot be recognised, but they may be seen to be where they were.
    if model.sample_means is not None:
        in_place = same_order and in_same_order(model.sample_means, data.samples)
    else:
        in_place = same_order and data.published
    if not (changed or complete or in_place or list(data.samples.splits) == ["test"]):
        raise InputError(
            "the data has changed since the model was trained, so its parts would now mix; "
            "restore it, or give --data.path a file of samples that the model has not seen"
        )
    is_outside = whole and bool(changed & {"class_path", "path"}) and not in_place
    if (complete or is_outside) and not data.samples.splits and not changed & set(SPLITTING):
        rows = np.arange(len(data.samples.labels))
        if found is not None and complete and part == "val" and found.validated_on.any():
            rows = rows[found.validated_on]  # The model's own data, in another order.
        train = rows[:0] if found is None else np.flatnonzero(found.trained_on)
        data.split = replace(Split.only(part, rows), train=train)
    elif data.test_fraction == 0 and part in data.samples.splits:
        # A final model's options would train on other data's own part, instead of scoring it.
        own = data.samples.splits[part]
        data.split = replace(Split.only(part, own), train=np.setdiff1d(data.split.train, own))
    elif in_place and not complete:
        rank_zero_warn(
            "The data's values are not those that the model was trained on. Its samples are "
            "taken to be in the same order."
        )
    leave_out_seen(data, model, part)


def _require_held_out(data: KFoldDataModule, part: str) -> None:
    """Refuse to score a final model on a part of its own data that it does not have."""
    if not len(getattr(data.split, part)):
        raise InputError(
            f"this is a final model, whose data has no {part} part; quote the scores of a "
            "cross-validation, or give --data.path a file of samples that it has not seen"
        )


def _changed_options(config: Config, model: Classifier) -> set[str]:
    """Name the options of the data that are not as they were in training."""
    then, now = (
        {"class_path": section.get("class_path"), **section.get("init_args", {})}
        for section in (model.provenance.config.get("data", {}), config["data"])
    )
    changed = {key for key in then.keys() & now.keys() if then[key] != now[key]}
    changed |= set() if then["class_path"] else {"class_path"}
    return changed - {"root", "repeats", "rename_classes", *SERVING}


def _can_split(data: KFoldDataModule) -> bool:
    """Outside data may have too few samples for the model's folds."""
    _ = data.samples
    try:
        _ = data.split
    except InputError:
        return False
    return True
