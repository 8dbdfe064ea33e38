"""Reads PennyLane's measurements as sums of Pauli words and marginals."""

from typing import Any

import numpy as np
import pennylane as qml

from qkzoo.quantum.circuit import NEGLIGIBLE, PAULIS, Array, UncompilableError, Z
from qkzoo.quantum.compiler.lowering import as_word
from qkzoo.quantum.compiler.postprocessing import Mean, Measurement, Postprocessing, Variance
from qkzoo.quantum.memory import CPU, require_memory, states

_WIDEST_MATRIX = 7  # wires of a dense observable, which has 4^wires words
# Wires of a sum whose variance is sampled: of Zs alone, and of any words.
_WIDEST_DIAGONAL = 12
_WIDEST_SPECTRUM = 5
_EQUAL_EIGENVALUES = 1e-9  # relative to the largest


def read_measurements(
    tape: Any, wires: dict[Any, int], has_shots: bool
) -> tuple[Postprocessing, list[Any]]:
    """Return the postprocessing, and the gates that must come before it."""
    measurements: list[Measurement] = []
    rotations = []
    for process in tape.measurements:
        observable = process.obs
        if process.mv is not None:
            raise UncompilableError("returns a mid-circuit measurement's outcome")
        if isinstance(process, qml.measurements.ProbabilityMP):
            count = len(process.wires)
            require_memory(64 * states(count), CPU, f"probs on {count} wires", "measure fewer")
            measurements.append(tuple(wires[wire] for wire in process.wires))
            if observable is not None and (gates := observable.diagonalizing_gates()):
                others = [other.wires for other in tape.measurements if other is not process]
                if any(wire in process.wires for other in others for wire in other):
                    raise UncompilableError("measures probs(op=...) beside others on its wires")
                rotations += gates
        elif isinstance(process, qml.measurements.ExpectationMP):
            measurements.append(_mean(observable, wires, squared=False))
        elif isinstance(process, qml.measurements.VarianceMP):
            measurements.append(_variance(observable, wires, has_shots))
        else:
            raise UncompilableError(f"returns {type(process).__name__}, not expval, var or probs")
    return Postprocessing(measurements), rotations


def _variance(observable: Any, wires: dict[Any, int], has_shots: bool) -> Variance:
    """A variance is <O^2> - <O>^2. With shots, both must come from the same ones."""
    square, mean = (_mean(observable, wires, squared) for squared in (True, False))
    words = {*mean.words, *mean.varying} - {()}
    if not has_shots or len(words) <= 1:  # One word or one marginal is sampled just once.
        return Variance(square, mean)
    if mean.varying:
        raise UncompilableError("samples the variance of a sum whose coefficients vary")
    count = len(observable.wires)
    if count <= _WIDEST_DIAGONAL and all(letter == Z for word in words for _, letter in word):
        values = _sentence(observable).to_mat(observable.wires, format="csr").diagonal().real
        square, mean = (_of_outcomes(each, observable, wires) for each in (values**2, values))
        return Variance(square, mean)
    if count > _WIDEST_SPECTRUM:
        raise UncompilableError(f"samples the variance of a sum on {count} wires")
    return Variance(square, mean, _spectrum(observable, wires))


def _spectrum(observable: Any, wires: dict[Any, int]) -> dict[float, Mean]:
    """Return each eigenvalue's probability, which is the mean of its eigenspace's projector."""
    eigenvalues, vectors = np.linalg.eigh(_matrix(observable))
    starts = np.flatnonzero(np.diff(eigenvalues) > _EQUAL_EIGENVALUES * abs(eigenvalues).max()) + 1
    spaces = zip(np.split(eigenvalues, starts), np.split(vectors, starts, axis=1), strict=True)
    return {
        float(values.mean()): _of_words(_decompose(basis @ basis.conj().T, observable.wires), wires)
        for values, basis in spaces
    }


def _mean(observable: Any, wires: dict[Any, int], squared: bool) -> Mean:
    dense = observable.pauli_rep is None
    if dense and any(qml.math.is_abstract(value) for value in observable.data):
        raise UncompilableError("builds an observable's matrix from inputs or weights")
    if dense and (diagonal := _diagonal(observable)) is not None:
        return _of_outcomes(diagonal**2 if squared else diagonal, observable, wires)
    sentence = _sentence(observable)
    if squared and dense and len(observable.wires) <= _WIDEST_MATRIX:
        sentence = _decompose(np.linalg.matrix_power(_matrix(observable), 2), observable.wires)
    elif squared:
        sentence = sentence @ sentence
    return _of_words(sentence, wires)


def _of_outcomes(values: Array, observable: Any, wires: dict[Any, int]) -> Mean:
    marginal = tuple(wires[wire] for wire in observable.wires)
    return Mean({}, marginal, {int(i): values[i] for i in np.flatnonzero(values)})


def _of_words(sentence: Any, wires: dict[Any, int]) -> Mean:
    fixed, traced = {}, {}
    for word, coefficient in sentence.items():
        if qml.math.is_abstract(coefficient):
            if coefficient.numel() != 1:
                raise UncompilableError("gives one observable several sets of coefficients")
            traced[as_word(word, wires)] = coefficient
        elif value := complex(qml.math.toarray(coefficient)).real:
            fixed[as_word(word, wires)] = value
    return Mean(fixed, varying=traced)


def _diagonal(observable: Any) -> Array | None:
    if isinstance(observable, qml.ops.qubit.BasisStateProjector):
        return np.asarray(qml.math.toarray(observable.eigvals()), float)
    if len(observable.wires) > _WIDEST_MATRIX and not isinstance(observable, qml.Hermitian):
        return None
    matrix = _matrix(observable)
    return None if (matrix - np.diag(matrix.diagonal())).any() else matrix.diagonal().real


def _sentence(observable: Any) -> Any:
    if observable.pauli_rep is not None:
        return observable.pauli_rep
    if isinstance(observable, qml.ops.SProd):
        return _sentence(observable.base) * complex(qml.math.toarray(observable.scalar))
    if isinstance(observable, qml.ops.Sum):
        return sum(map(_sentence, observable.operands), qml.pauli.PauliSentence())
    if len(observable.wires) > _WIDEST_MATRIX:
        raise UncompilableError(f"measures a dense matrix on more than {_WIDEST_MATRIX} wires")
    return _decompose(_matrix(observable), observable.wires)


def _matrix(observable: Any) -> Array:
    if isinstance(observable, qml.SparseHamiltonian):
        return np.asarray(observable.sparse_matrix().toarray())
    return np.asarray(
        qml.math.toarray(qml.matrix(observable, wire_order=observable.wires)), complex
    )


def _decompose(matrix: Array, wires: Any) -> Any:
    """Return a matrix's Pauli sentence, one wire at a time: far faster than qml.pauli_decompose."""
    tensor = matrix[..., None]
    for _ in wires:  # (rows, columns, letters so far)
        size = len(tensor) // 2
        split = tensor.reshape(2, size, 2, size, -1)
        tensor = np.einsum("arbcw,pba->rcwp", split, PAULIS / 2).reshape(size, size, -1)
    coefficients = tensor.reshape([4] * len(wires))
    sentence = qml.pauli.PauliSentence()
    for letters in np.argwhere(abs(coefficients) > NEGLIGIBLE * abs(coefficients).max()):
        word = {wire: "IXYZ"[letter] for wire, letter in zip(wires, letters, strict=True)}
        sentence[qml.pauli.PauliWord(word)] = complex(coefficients[tuple(letters)])
    return sentence
