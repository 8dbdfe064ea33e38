import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from qkzoo.commands.parser import CommandParser
from qkzoo.config import stage_configs
from qkzoo.config.keys import flatten
from qkzoo.configs import sweeps
from qkzoo.experiments import sweep as runner
from qkzoo.experiments.search import SweepFile, Trial


def agent_config(sweep, parameters):
    """Parse the command line that W&B's agent builds for a trial."""
    from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

    trial = {"args": {name: {"value": value} for name, value in parameters.items()}}
    macros = create_sweep_command_args(trial) | {"env": [], "program": [sweep.content["program"]]}
    command = create_sweep_command(sweep.content["command"])
    line = [arg for part in command for arg in macros.get(part.strip("${}"), [part])]
    assert line[:2] == ["qkzoo", "cv"]
    parser = CommandParser.create()
    parser.add_argument("--wandb")
    recipe, options = parser.read(line[2:])
    assert options.wandb
    return recipe.config


@pytest.mark.parametrize("name", sweeps())
def test_every_shipped_sweep_sets_its_parameters_through_the_agent(name):
    sweep = SweepFile.read(sweeps()[name])
    trial = sweep.suggest([])
    config = agent_config(sweep, trial.parameters)
    for whole in (config, *stage_configs(config).values()):
        assert {key: dict(flatten(whole))[key] for key in trial.parameters} == trial.parameters


def test_the_agents_lists_nulls_and_floats_arrive_as_they_are():
    parameters = {
        "model.init_args.channels": ["XYW9", "O1"],
        "model.backbone": "resnet18",
        "patience": None,
        "optimizer.lr": 1e-05,
        "data.augment.hflip": True,
    }
    config = dict(flatten(agent_config(SweepFile.read(sweeps()["hnn-channels"]), parameters)))
    assert [config[key.replace("init_args.", "")] for key in parameters] == [*parameters.values()]


def write_sweep(method="grid", metric="mean/val/loss", **parameters):
    content = {
        "method": method,
        "metric": {"name": metric, "goal": "minimize"},
        "command": ["qkzoo", "cv", "--config", "${args_json}", "--wandb", "unused"],
        "parameters": parameters or {"model.c": {"values": [1e-5, -1, 1.0]}},
    }
    Path("sweep.yaml").write_text(yaml.safe_dump(content))
    return Path("sweep.yaml")


@pytest.fixture
def command(shapes):
    data = f"--data Arrays --data.path {shapes} --data.folds 2"
    return f"sweep {write_sweep()} --model Logistic {data} --out out"


def test_a_sweep_survives_a_failed_trial_and_ranks_the_rest(qkzoo, command):
    assert "failed" in qkzoo(command)
    table = pd.read_csv("out/trials.csv")
    assert table["model.c"].tolist() == [1, 1e-5, -1]
    assert table.error.notna().tolist() == [False, False, True]
    assert Path("out/sweep.png").stat().st_size > 1000
    assert not Path("wandb").exists()
    qkzoo("cv --config out/best.yaml --out best")
    assert qkzoo.metrics("best")["mean"]["val"]["loss"] == pytest.approx(table["mean/val/loss"][0])


def test_an_interrupted_sweep_goes_on_where_it_stopped(qkzoo, command, monkeypatch):
    started, cross_validate = [], runner.cross_validate

    def interrupted_once(config, settings, tracker):
        started.append(settings.folder.name)
        if len(started) == 3:
            raise SystemExit
        return cross_validate(config, settings, tracker)

    monkeypatch.setattr(runner, "cross_validate", interrupted_once)
    with pytest.raises(SystemExit):
        qkzoo(command)
    assert "already holds a run" in qkzoo.refuses(command)
    qkzoo(f"{command} --resume")
    assert started == ["trial-0", "trial-1", "trial-2", "trial-2"]
    assert json.loads(Path("out/trials.json").read_text())[2]["value"] > 0


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_a_search_repeats_no_point_and_ends_with_the_space(method):
    sweep, trials = SweepFile.read(write_sweep(method, depth={"min": 1, "max": 4})), []
    while trial := sweep.suggest(trials):
        trials.append(Trial(trial.parameters, value=trial.parameters["depth"] / 10))
    assert sorted(trial.parameters["depth"] for trial in trials) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"metric": "mean/test/accuracy"}, "must be a validation mean"),
        ({"model": {"parameters": {"c": {"values": [1]}}}}, "use dotted keys"),
        ({"method": "best"}, "not a sweep file"),
    ],
)
def test_a_bad_sweep_file_is_refused(qkzoo, options, expected):
    assert expected in qkzoo.refuses(f"sweep {write_sweep(**options)}")


def test_trials_that_fail_for_an_outside_cause_fail_the_sweep_and_are_tried_again(
    qkzoo, command, monkeypatch
):
    def full(config, settings, tracker, cross_validate=runner.cross_validate):
        if settings.folder.name == "trial-2":
            raise OSError(28, "No space left on device")
        return cross_validate(config, settings, tracker)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "cross_validate", full)
        assert "1 of 3 trials failed for an outside cause" in qkzoo.refuses(command)
    qkzoo(f"{command} --resume")
    assert pd.read_csv("out/trials.csv")["trial"][0] == "trial-2"


def test_a_sweep_does_not_go_on_with_other_data(qkzoo, command, shapes):
    qkzoo(f"{command} --count 1")
    images, names = np.load(shapes).values()
    np.savez(shapes, X=images | 1, y=names)
    assert "has changed since" in qkzoo.refuses(f"{command} --resume")


@pytest.mark.parametrize(
    "parameters",
    [
        {"stages.retrain.step.fan_in": 3, "optimizer.lr": 0.5},
        {"optimizer": "AdamW", "trainer.max_epochs": 2, "model.noise.layer.depolarizing": 0.1},
    ],
)
def test_a_local_trial_is_the_config_that_an_agent_would_run(parameters):
    sweep = SweepFile.read(write_sweep())
    sweep.content["command"][1:2] = ["cv", "--config", "top/qkan"]
    sweep.content["program"] = "qkzoo"
    recipe = CommandParser.create().read(sweep.arguments())[0]
    local = recipe.changed(parameters).completed().config
    assert local == agent_config(sweep, parameters) != recipe.config
