"""Lists everything that a comparison will train."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qkzoo.analysis.study import slug, unique
from qkzoo.config import Config
from qkzoo.errors import InputError
from qkzoo.experiments.controls import baseline_config, baselines, prunes, twin
from qkzoo.experiments.training import Contender
from qkzoo.runs.learners import Learner, is_network
from qkzoo.runs.preparation import Datasets, TaskMaker
from qkzoo.runs.scheduler import Failure


@dataclass
class Plan:
    datasets: Datasets
    contenders: list[Contender] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    untrained: dict[Contender, Learner] = field(default_factory=dict)  # the models asked for

    def add(
        self,
        name: str,
        config: Config,
        is_control: bool = False,
        columns_from: Contender | None = None,
    ) -> Contender:
        """Add a model, and build it once. A control that is there already is not added again."""
        for other in self.contenders if is_control else ():
            same = _result_key(other.config) == _result_key(config)
            if same and other.columns_from is columns_from:
                return other
        name = unique(name, [each.name for each in self.contenders])
        folder = unique(slug(name), ["figures", *(each.folder for each in self.contenders)], "-")
        contender = Contender(name, folder, TaskMaker(config, self.datasets), is_control)
        contender.columns_from = columns_from
        self.contenders.append(contender)
        try:
            learner = contender.inspect()
        except Exception as error:  # The others are still wanted.
            contender.failure = Failure.of(error)
        else:
            if not is_control:
                self.untrained[contender] = learner
        return contender

    def add_twins(self, model: Contender, learner: Learner) -> None:
        for role, changes in learner.twins().items():
            config = twin(model.config, changes)
            model.controls[role] = self.add(f"{model.name}: {role}", config, True).name
        self.notes += [f"{model.name} {reason}" for reason in learner.missing_twins()]

    def add_baselines(self, model: Contender, learner: Learner) -> None:
        weights = [each.maker.last["loss"]["class_weights"] for each in self.untrained]
        own_weights = model.maker.last["loss"]["class_weights"]
        mark = ", weighted" if own_weights and weights.count(own_weights) < len(weights) else ""
        for control in baselines(learner.features(), prunes(model.maker.stages), learner.data):
            leader = model if control.reads_pruned_columns else None
            name = f"{model.name}: {control.role}" if leader else control.role
            config = baseline_config(control.baseline, model.config)
            config["loss"]["class_weights"] = own_weights
            added = self.add(name + mark * control.is_weighted, config, True, leader)
            if added is not model:
                model.controls[control.role] = added.name
            if control.note and control.note not in self.notes:
                self.notes.append(control.note)


def make_plan(configs: Mapping[str, Config], datasets: Datasets, controls: bool) -> Plan:
    """Plan the models, and their controls if wanted. A model that cannot be built is marked."""
    plan = Plan(datasets)
    first, *_ = [plan.add(name, config) for name, config in configs.items()]
    if first.failure and not plan.untrained:
        if isinstance(first.failure.error, InputError):
            raise InputError(f"{first.name}: {first.failure.line}") from first.failure.error
        first.failure.throw()
    if controls:
        for model, learner in plan.untrained.items():
            plan.add_twins(model, learner)
        for model, learner in plan.untrained.items():
            plan.add_baselines(model, learner)
    plan.untrained.clear()
    return plan


def _result_key(config: Config) -> object:
    """Return what decides a config's results, given that all have the same folds."""
    if is_network(config):
        return config
    is_majority = config["model"]["class_path"] == "qkzoo.baselines.Majority"
    return config["model"], None if is_majority else config["loss"]["class_weights"]
