"""What happens around the training loop."""

from qkzoo.callbacks.averaging import AverageWeights
from qkzoo.callbacks.grid import GridUpdate
from qkzoo.callbacks.progress import Progress
from qkzoo.callbacks.recorder import Recorder
from qkzoo.callbacks.seeding import EpochSeed

__all__ = ["AverageWeights", "EpochSeed", "GridUpdate", "Progress", "Recorder"]
