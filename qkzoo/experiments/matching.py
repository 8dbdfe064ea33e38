"""Pairs a trained model with data, so that it is not scored unawares on what it trained on."""

from lightning.pytorch.utilities import rank_zero_warn

from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.zoo import Classifier

_SPLITTING = {"fold", "folds", "split_seed", "val_fraction", "test_fraction"}
_HARMLESS = {"root", "batch_size", "min_batches", "augment", "repeats"}
_TOO_GOOD = "If it shares samples with the model's training part, the scores are too good."


def match_data(
    data: KFoldDataModule, config: Config, model: Classifier, split: str, whole: bool = False
) -> None:
    """Check that a config's data suits the model, and number its classes as the model does.

    With ``whole``, data from another source all goes into ``split``, unless it has splits of its
    own or the config asks for one.
    """
    known, changed = model.provenance, _changed_options(config, model)
    data.use_features(known.feature_names)
    data.pixel_ranges = known.pixel_ranges
    if data.input_shape != model.input_shape:
        raise ValueError(
            f"the model takes samples of shape {model.input_shape}, but the data has "
            f"{data.input_shape}; use data of the size that it was trained on"
        )
    outside = changed & {"class_path", "path"} and not changed & _SPLITTING
    if whole and outside and not data.samples.splits and not _is_own(data, model):
        data.use_whole(split)
        rank_zero_warn(f"This is other data, so all of it is scored. {_TOO_GOOD}")
    elif list(data.samples.splits) != ["test"] and data.fingerprint() != known.data_fingerprint:
        recorded = known.split_fingerprint or known.data_fingerprint
        if recorded and not changed and data.fingerprint(inputs=False) != recorded:
            raise ValueError(
                "the data has changed since the model was trained, so its parts would now mix; "
                "restore it, or give --data.path a file of samples that the model has not seen"
            )
        rank_zero_warn(f"This is not the data or the split that the model knows. {_TOO_GOOD}")
    data.split.require(split)
    data.use_classes(model.class_names)


def _changed_options(config: Config, model: Classifier) -> set[str]:
    """Name the options of the data that are not as they were in training."""
    then, now = (
        {"class_path": section.get("class_path"), **section.get("init_args", {})}
        for section in (model.provenance.config.get("data", {}), config["data"])
    )
    return {key for key in then.keys() & now.keys() if then[key] != now[key]} - _HARMLESS


def _is_own(data: KFoldDataModule, model: Classifier) -> bool:
    """Whether it is the model's own data, moved or saved again."""
    try:
        return data.fingerprint() == model.provenance.data_fingerprint
    except ValueError:  # It has too few samples for the model's folds.
        return False
