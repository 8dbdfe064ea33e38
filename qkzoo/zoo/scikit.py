"""A fitted scikit-learn model: its predictions, its checkpoint, and its guise as a Classifier."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from qkzoo.checkpoint import Checkpoint, Provenance, serialize
from qkzoo.errors import InputError, checked_by_library
from qkzoo.layers.preprocessing.frames import Categories, as_types, frame_rows, rows_frame
from qkzoo.layers.preprocessing.table import TableEncoder
from qkzoo.references import without_references
from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.skops_file import dump_estimator, load_estimator

Array = NDArray[Any]
_FLOOR = 1e-12  # A probability of 0 would make the loss infinite.


@dataclass(frozen=True)
class Predictor:
    """A scikit-learn model, with all that stands between it and a dataset's samples.

    Args:
        provenance: What it was trained on, with a table's encoder.
        columns: The positions that it reads of the flattened or encoded inputs, if not all.
        names: The features', if it takes a DataFrame.
        priors: What to multiply each class's probability by.
        own_columns: Whether it takes a table's own columns, in place of the encoded features.
        fills_gaps: Whether it fills the gaps in those columns by itself.
        dtypes: The types of those columns, if they came from a caller's DataFrame.
    """

    estimator: Any
    provenance: Provenance
    columns: list[int] | None
    names: list[str] | None
    priors: list[float]
    own_columns: bool = False
    fills_gaps: bool = False
    dtypes: list[str] | None = None

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        """Load the model of a checkpoint that ``checkpoint_file`` wrote."""
        settings = dict(checkpoint.scikit_learn or {})
        file = settings.pop("skops").numpy().tobytes()
        return cls(load_estimator(file, checkpoint.trust), checkpoint.provenance, **settings)

    def checkpoint_file(self) -> bytes:
        """Return a checkpoint that has the model's skops file in place of weights."""
        file = torch.frombuffer(bytearray(dump_estimator(self.estimator)), dtype=torch.uint8)
        settings = {each.name: getattr(self, each.name) for each in fields(self)}
        del settings["estimator"], settings["provenance"]
        entry = without_references(self.provenance.entry())
        return serialize(
            {"qkzoo": entry, "state_dict": {}, "scikit_learn": {"skops": file, **settings}}
        )

    def features(self, inputs: Array, categories: Categories | None = None) -> Any:
        """Prepare raw inputs. A table's count in these ``categories``, or else in the encoder's."""
        if (encoder := TableEncoder.of(self.provenance.encoder)) is None:
            return self.chosen(inputs)
        categories = categories or encoder.categories
        if self.own_columns:
            return self._table(encoder, inputs, categories)
        return self.chosen(encoder.transform(encoder.recoded(inputs, categories)))

    def chosen(self, inputs: Array) -> Any:
        """Return what the estimator takes of inputs that are as a batch holds them."""
        flat = inputs.reshape(len(inputs), -1).astype(np.float32, copy=False)
        if inputs.dtype == np.uint8:
            flat /= 255
        if self.columns is not None:
            return flat[:, self.columns]
        return pd.DataFrame(flat, columns=self.names) if self.names else flat

    def _table(self, encoder: TableEncoder, inputs: Array, categories: Categories) -> Any:
        names = encoder.column_names
        frame = rows_frame(inputs, categories, names)
        if not self.fills_gaps:
            frame = frame.fillna(
                {names[encoder.sources[k]]: each.fill for k, each in encoder.numbers.items()}
            )
        if encoder.columns is None:
            return frame.to_numpy()
        return as_types(frame, self.dtypes) if self.dtypes else frame

    def __call__(self, inputs: Array, categories: Categories | None = None) -> Array:
        """Return the (samples, classes) logits of the fitted model, given what ``features`` is."""
        with checked_by_library("model"):  # A user's own encoder may refuse a new category.
            known = self.estimator.predict_proba(self.features(inputs, categories))
        if not np.isfinite(known).all():
            raise FloatingPointError("the model's probabilities are NaN; check its options")
        probabilities = np.zeros((len(inputs), len(self.priors)))
        probabilities[:, self.estimator.classes_] = known
        return np.asarray(np.log(probabilities.clip(min=_FLOOR) * self.priors))


class ScikitModel(Classifier):
    """What ``load`` returns for a scikit-learn model. It maps raw input to logits, on the CPU.

    Attributes:
        estimator: The fitted scikit-learn object.
    """

    predictor: Predictor

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        known = predictor.provenance
        model = cls(known.input_shape, len(known.class_names))
        model.predictor, model.provenance = predictor, known
        return model.eval()

    @property
    def estimator(self) -> Any:
        return self.predictor.estimator

    def encode(self, inputs: Tensor | pd.DataFrame) -> Any:
        """The predictor encodes by itself, since some pipelines take a table's own columns."""
        return inputs

    def forward(self, inputs: Tensor | pd.DataFrame) -> Tensor:
        categories = None
        if isinstance(inputs, Tensor):
            raw = inputs.numpy(force=True)
        else:
            encoder = self.table_encoder
            raw, categories = frame_rows(encoder.own_columns(inputs) if encoder else inputs)
        if raw.shape[1:] != (shape := self.provenance.raw_shape):
            raise InputError(f"the model takes samples of shape {shape}, not {raw.shape[1:]}")
        return torch.from_numpy(self.predictor(raw, categories))
