"""What every export measures of its file, and the guard that keeps a wrong file off the disk."""

from dataclasses import dataclass

from qkzoo.errors import InputError


@dataclass(frozen=True)
class Report:
    """How an exported file behaved when it was run.

    Attributes:
        size: In bytes.
        latency: The median seconds for one sample.
        samples: The number on which the file was compared with the model.
        largest_error: Of any probability, or of any value that a circuit measures.
        mean_error: The mean over the samples of each one's largest error.
        same_predictions: The share of samples given the model's class. None for circuits.
        accuracies: The model's and the file's, if there were labels.
    """

    size: int
    latency: float
    samples: int
    largest_error: float
    mean_error: float
    same_predictions: float | None = None
    accuracies: tuple[float, float] | None = None


EXACT = 1e-4  # the largest error of a float file
ROUNDED = 0.05  # the mean error of an int8 file


def require_agreement(kind: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:  # NaN fails too
        raise InputError(
            f"the exported file disagrees with the model, so it was not kept: its {kind} error "
            f"is {error:.2g}, and --tolerance is {tolerance:g}; raise that only if it will do"
        )
