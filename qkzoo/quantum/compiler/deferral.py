"""Writes mid-circuit measurements as controls, with a new wire where one is used again."""

from typing import Any

import pennylane as qml

from qkzoo.quantum.circuit import UncompilableError


def deferred(tape: Any) -> list[Any]:
    """Return the tape's operations, without measurements or conditions among them."""
    measures = [op for op in tape.operations if isinstance(op, qml.ops.MidMeasure)]
    if not measures:
        return list(tape.operations)
    if any(op.postselect is not None for op in measures):
        raise UncompilableError("postselects")
    operations = [
        _in_order(op, measures) if isinstance(op, qml.ops.Conditional) else op
        for op in tape.operations
    ]
    (result,), _ = qml.defer_measurements(tape.copy(operations=operations))
    return list(result.operations)


def _in_order(op: Any, measures: list[Any]) -> Any:
    """Sort a condition's outcomes by time. PennyLane sorts them by ids that differ on each run."""
    given = op.meas_val.measurements
    ordered = sorted(given, key=measures.index)

    def condition(*bits: int) -> Any:
        return op.meas_val.processing_fn(*(bits[ordered.index(measure)] for measure in given))

    return qml.ops.Conditional(qml.ops.MeasurementValue(ordered, condition), op.base)
