"""A Kolmogorov-Arnold network as a classifier."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from qkzoo.analysis.results import Features
from qkzoo.errors import InputError
from qkzoo.kan import KAN, Basis, Formula, Penalty
from qkzoo.layers.mlp import stand_in
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.preprocessing.squash import Squash, even_sample
from qkzoo.layers.preprocessing.table_formula import in_own_units
from qkzoo.layers.variational import Twins
from qkzoo.zoo.classifier import Classifier, TrainingData

_NO_PENALTY = Penalty()


class KANClassifier(Classifier):
    """A KAN on the standardised, flattened input.

    From Liu et al., "KAN: Kolmogorov-Arnold Networks" (2024). Images are standardised by colour,
    and anything else by feature. For two classes the KAN has one output, class 1's log-odds.

    Args:
        hidden: Each hidden level's number of nodes, or its [sum nodes, multiplication nodes].
        grid: A B-spline's number of cells, the Chebyshev degree, or the number of sine terms.
        k: The degree of the B-splines.
        basis: What the edges' curves are made of.
        grid_range: The interval that the B-splines' cells divide at first.
        l1: The weight of the sum of the edges' scales in the loss.
        entropy: The weight of the entropy of the edges' scales.
        coef: The weight of the coefficients' L1 norm.
        coef_diff: The weight of the L1 norm of the differences between neighbouring coefficients.
        squash: Scale each input to tanh((x - median) / IQR) instead, for a grid_range of [-1, 1].
        splines: False replaces the KAN by an MLP with about as many parameters.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        hidden: Sequence[int | list[int]] = (32,),
        grid: int = 5,
        k: int = 3,
        basis: Basis = "bspline",
        grid_range: tuple[float, float] = (-2.0, 2.0),
        l1: float = 0.0,
        entropy: float = 0.0,
        coef: float = 0.0,
        coef_diff: float = 0.0,
        squash: bool = False,
        splines: bool = True,
    ) -> None:
        super().__init__(input_shape, num_classes)
        is_image = len(input_shape) == 3
        self.standardize: Standardize | Squash = (
            Squash(input_shape)
            if squash
            else Standardize((input_shape[0], 1, 1) if is_image else input_shape)
        )
        width = [math.prod(input_shape), *hidden, 1 if num_classes == 2 else num_classes]
        self.kan = KAN(width, grid, k, basis, grid_range)
        self.penalty = Penalty(l1, entropy, coef, coef_diff)
        self.splines = splines
        if not splines:
            self.mlp = stand_in(self.kan)
            del self.kan

    def features(self, inputs: Tensor) -> Tensor:
        """Return what the KAN is fed, which its own methods, such as ``prune``, take."""
        return self._scaled(self.encode(inputs))

    def _scaled(self, inputs: Tensor) -> Tensor:
        if inputs.shape[1:] != self.input_shape:
            raise InputError(
                f"a sample must have shape {self.input_shape}, not {tuple(inputs.shape[1:])}"
            )
        standardized: Tensor = self.standardize(inputs)
        return standardized.flatten(1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._logits((self.kan if self.splines else self.mlp)(self._scaled(inputs)))

    def objective(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if not self.splines or self.penalty == _NO_PENALTY:
            return super().objective(inputs, labels)
        outputs, penalty = self.kan.forward_with_penalty(self.features(inputs), self.penalty)
        return self.loss(self._logits(outputs), labels, self.class_weights) + penalty

    def twins(self) -> Twins:
        return {"MLP for KAN": {"splines": False}} if self.splines else {}

    def features_used(self) -> Features:
        if not self.splines:
            return Features()
        used = self.kan.columns[self.kan.layers[0].live.any(1)].tolist()
        return Features(columns=used if len(used) < math.prod(self.input_shape) else None)

    def importances(self, data: TrainingData) -> Tensor | None:
        if len(self.input_shape) > 1 or not self.splines:
            return None
        inputs = even_sample(data.training_inputs()).to(self.device, self.dtype)
        return self.kan.attribute(self._scaled(inputs)).inputs

    def formula(self, limits: bool = True) -> Formula:
        """Write the KAN's outputs in terms of the raw inputs, under the data's feature names.

        For a table, a symbol is a column in its own units, or a feature such as "sex=male" (1 or
        0). ``table_encoder.symbol_values`` gives their values for any rows.

        Args:
            limits: Whether to write out how a table's numbers are held to their training range,
                and wild ones drawn in. Without that, it is the model over the usual range only.
        """
        formula, encoder = self.formula_of_features(), self.table_encoder
        return formula if encoder is None else in_own_units(formula, encoder, limits)

    def formula_of_features(self) -> Formula:
        """Write the outputs in terms of what ``forward`` takes: for a table, encoded rows."""
        if isinstance(self.standardize, Squash):
            return self.standardize.before(self.kan.formula(self.provenance.feature_names))
        mean, std = (
            s.expand(self.input_shape) for s in (self.standardize.mean, self.standardize.std)
        )
        return self.kan.formula(self.provenance.feature_names, mean, std)

    def _logits(self, outputs: Tensor) -> Tensor:
        return F.pad(outputs, (1, 0)) if self.num_classes == 2 else outputs
