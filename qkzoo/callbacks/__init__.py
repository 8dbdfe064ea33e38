"""What happens around the training loop."""

from qkzoo.callbacks.progress import Progress
from qkzoo.callbacks.recorder import Recorder
from qkzoo.callbacks.seeding import EpochSeed

__all__ = ["EpochSeed", "Progress", "Recorder"]
