"""Lists everything that a comparison will train."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from qkzoo.analysis.study import slug, unique
from qkzoo.baselines import Baseline
from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.experiments.controls import baseline_config, baselines, last_model, twin
from qkzoo.experiments.workers import Failure, attempt
from qkzoo.zoo.loading import build_model

SMALL = 1_000_000  # parameters; a fit of up to this many gains little from a second thread


@dataclass(eq=False)
class Entry:
    """One model of a comparison."""

    name: str
    folder: str
    config: Config
    is_control: bool = False
    controls: dict[str, str] = field(default_factory=dict)  # each one's role, and its name
    twins: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_baseline: bool = False
    small: bool = True
    components: int | None = None
    failure: Failure = None


@dataclass
class Plan:
    data: KFoldDataModule  # of one fold
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, config: Config, is_control: bool = False) -> Entry:
        """Add a model, and build it once. A control that is there already is not added again."""
        for entry in self.entries:
            if is_control and _essence(entry.config) == _essence(config):
                return entry
        name = unique(name, [entry.name for entry in self.entries])
        taken = ["figures", *(entry.folder for entry in self.entries)]
        entry = Entry(name, unique(slug(name), taken, "-"), config, is_control)
        entry.failure = attempt(self._inspect, entry)
        self.entries.append(entry)
        return entry

    def add_twins(self, entry: Entry) -> None:
        for role, changes in entry.twins.items():
            config = twin(entry.config, changes)
            entry.controls[role] = self.add(f"{entry.name}: {role}", config, True).name

    def add_baselines(self, entry: Entry) -> None:
        for role, baseline in baselines(entry.components, self.data).items():
            if baseline is None:
                self.notes.append(
                    f"{entry.name} has no {role} among its controls, as one on this much data "
                    "would take hours"
                )
                continue
            name = f"{role}, {baseline.components} components" if baseline.components else role
            control = self.add(name, baseline_config(baseline, entry.config), True)
            if control is not entry:
                entry.controls[role] = control.name

    def _inspect(self, entry: Entry) -> None:
        spec = last_model(entry.config)
        entry.is_baseline = _is_baseline(spec)
        if entry.is_baseline:
            entry.components = spec["init_args"]["components"]
        else:
            model = build_model(spec, self.data.input_shape, self.data.num_classes)
            entry.components = getattr(model, "components", None)
            entry.small = sum(parameter.numel() for parameter in model.parameters()) <= SMALL
            entry.twins = model.twins()


def make_plan(configs: dict[str, Config], data: KFoldDataModule, controls: bool) -> Plan:
    """Plan the models, and their controls if wanted. A model that cannot be built is marked."""
    plan = Plan(data)
    subjects = [plan.add(name, config) for name, config in configs.items()]
    sound = [entry for entry in subjects if not entry.failure]
    if not sound:
        raise ValueError(f"{subjects[0].name}: {str(subjects[0].failure).splitlines()[0]}")
    if controls:
        for entry in sound:
            plan.add_twins(entry)
        for entry in sound:
            plan.add_baselines(entry)
    for entry in plan.entries:
        trainer = entry.config["trainer"]
        if entry.small and "Progress" not in str(trainer["callbacks"]):
            trainer["enable_progress_bar"] = False  # The comparison has one bar for them all.
    return plan


def _is_baseline(model: dict[str, Any]) -> bool:
    return issubclass(resolve_name(model["class_path"]), Baseline)


def _essence(config: Config) -> Config:
    """Return what decides a config's results, given that all have the same folds."""
    return {"model": config["model"]} if _is_baseline(config["model"]) else config
