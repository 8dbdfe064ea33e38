from pathlib import Path

import pytest
import yaml

from qkzoo.commands.parser import CommandParser
from qkzoo.config import Recipe, stage_configs
from qkzoo.configs import find_config, recipes


def read(line):
    return CommandParser.create().read(line.split())[0]


def test_python_and_the_command_line_read_every_recipe_alike():
    parser = CommandParser.create()
    for name, file in recipes().items():
        data = {"data.path": "a.csv", "data.target": "y"} if name.startswith("table/") else {}
        args = ["--config", name, *(f"--{key}={value}" for key, value in data.items())]
        assert Recipe.read(file).changed(data).completed() == parser.read(args)[0], name


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "SGD", "optimizer.momentum": 0.5},
        {"model": "QCNN", "data": "Arrays", "data.path": "a.npz", "data.augment.hflip": True},
        {"trainer.callbacks+": "AverageWeights", "trainer.callbacks.decay": 0.5},
        {"lr_scheduler": None, "model.init_args.grid": 7},
    ],
)
def test_python_and_the_command_line_merge_options_alike(options):
    args = [f"--{key}={'null' if value is None else value}" for key, value in options.items()]
    merged = Recipe.read(find_config("digits/kan")).changed(options).completed()
    assert merged == CommandParser.create().read(["--config", "digits/kan", *args])[0]


@pytest.mark.parametrize("key", ["step.fan_in", "step.init_args.fan_in"])
def test_a_stages_option_is_set_by_its_name_and_wins_over_a_general_one(key):
    line = f"--config top/qkan --stages.retrain.{key} 3 --stages.base.optimizer.lr=0.1"
    stages = stage_configs(read(f"{line} --optimizer.lr 0.2").config)
    step = stages["retrain"]["step"]["init_args"]
    assert (step["fan_in"], step["edges"]) == (3, 0.06)
    assert [each["optimizer"]["init_args"]["lr"] for each in stages.values()] == [0.1, 0.2, 0.2]


def test_a_printed_config_holds_a_stages_option(qkzoo, capsys):
    with pytest.raises(SystemExit):
        qkzoo("fit --config top/qkan --stages.retrain.step.fan_in 3 --print_config")
    assert yaml.safe_load(capsys.readouterr().out)["stages"][1]["step.fan_in"] == 3


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("stages.1.step.init_args.fan_in", "its stages are base, retrain, circuit"),
        ("stages.retrain.step.fanin", "did you mean --stages.retrain.step.fan_in?"),
    ],
)
def test_a_wrong_stage_option_is_named(qkzoo, option, expected):
    assert expected in qkzoo.refuses(f"fit --config top/qkan --{option} 2")


@pytest.mark.parametrize(
    ("text", "option", "key"),
    [
        ("trainer:\n  max_epochs: 1\ntrainer:\n  devices: 1", "--config", "trainer"),
        ("stages:\n- {name: a, patience: 1, patience: 2}", "--config", "patience"),
        ("max_epochs: 1\nmax_epochs: 2", "--trainer", "max_epochs"),
    ],
)
def test_a_repeated_key_is_refused(qkzoo, text, option, key):
    Path("twice.yaml").write_text(text)
    error = qkzoo.refuses(f"fit --config digits/kan {option} twice.yaml")
    assert f"twice.yaml has the key {key!r} twice" in error
