"""Steps: how a stage's model starts from the best model of the stage before."""

from dataclasses import dataclass

from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.loading import load_weights
from qkzoo.zoo.validation_guard import StageData


class Step:
    """Carries the weights over as they are. A subclass changes them on the way."""

    def apply(self, previous: Classifier, model: Classifier, data: StageData) -> None:
        """Set up the newly built ``model``, from the trained ``previous`` and the data."""
        load_weights(model, previous.state_dict())


@dataclass(frozen=True)
class Freeze(Step):
    """Carries the weights over, and trains some parts no further.

    Args:
        modules: The parts, by their attribute names in the model.
    """

    modules: list[str]

    def apply(self, previous: Classifier, model: Classifier, data: StageData) -> None:
        super().apply(previous, model, data)
        for name in self.modules:
            model.freeze_part(name)
