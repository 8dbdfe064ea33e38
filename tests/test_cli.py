import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from qkzoo.commands.parser import CommandParser
from qkzoo.config import stage_configs


def printed_by(qkzoo, line):
    with pytest.raises(SystemExit) as stop:
        qkzoo(line)
    assert stop.value.code == 0
    return qkzoo.capsys.readouterr().out


@pytest.mark.parametrize("args", ["list", "--help"])
def test_list_and_help_import_nothing_heavy(args):
    command = [sys.executable, "-X", "importtime", "-m", "qkzoo", args]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "qkzoo.cli" in imports
    assert not any(name in imports for name in ("torch", "numpy", "lightning"))


def test_a_printed_config_runs_as_it_is(qkzoo, tiny):
    Path("mine.yaml").write_text(printed_by(qkzoo, f"fit {tiny} --print_config"))
    qkzoo("fit --config mine.yaml --out printed")
    qkzoo(f"fit {tiny} --out direct")
    qkzoo("fit --config direct/config.yaml --out saved")
    assert qkzoo.metrics("printed") == qkzoo.metrics("direct") == qkzoo.metrics("saved")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fit --model.help HNNQCn", "--model.channels"),
        ("cv --data.help MedMNIST", "--data.folds"),
        ("test --help", "--ckpt_path"),
    ],
)
def test_help_lists_the_options(qkzoo, line, expected):
    assert expected in printed_by(qkzoo, line)


def test_another_optimizer_keeps_its_own_defaults(qkzoo):
    line = "fit --model HNNQCn --data Digits --print_config"
    adamw = yaml.safe_load(printed_by(qkzoo, f"{line} --optimizer AdamW"))["optimizer"]
    adam = yaml.safe_load(printed_by(qkzoo, f"{line} --optimizer.lr 1e-2"))["optimizer"]
    assert adamw["init_args"]["weight_decay"] == 0.01
    assert (adam["class_path"], adam["init_args"]["lr"]) == ("torch.optim.Adam", 0.01)


def test_options_win_over_a_recipe_in_any_order():
    options = ["--config digits/kan", "--data Arrays", "--data.path a.npz", "--optimizer.lr 0.5"]
    parser = CommandParser.create()
    usual, backwards = (
        parser.read(" ".join(each).split())[0].config for each in (options, options[::-1])
    )
    assert usual == backwards
    assert usual["data"]["class_path"].endswith("Arrays")


@pytest.mark.parametrize(
    "last",
    [
        '--config {"optimizer":{"class_path":"SGD","init_args":{"lr":0.1}}}',
        '--config {"optimizer.class_path":"SGD","optimizer.lr":0.1}',
        '--config {"optimizer":{"class_path":"AdamW"}} --optimizer.lr 0.1 --optimizer SGD',
    ],
)
def test_among_options_the_later_one_wins(last):
    line = f"--config digits/kan --optimizer RMSprop --optimizer.lr 0.5 {last}"
    optimizer = CommandParser.create().read(line.split())[0].config["optimizer"]
    assert (optimizer["class_path"], optimizer["init_args"]["lr"]) == ("torch.optim.SGD", 0.1)


def test_an_entry_of_a_mapping_adds_to_its_shorthand():
    line = "--config digits/hnn-qc5 --model.head quantum --model.head.wires=3"
    config = CommandParser.create().read(line.split())[0].config
    assert config["model"]["init_args"]["head"] == {"kind": "quantum", "wires": 3}


def test_options_and_stages_reach_into_a_models_mappings():
    stages = [{"name": "noisy", "model": {"init_args": {"noise": {"gate": {"bit_flip": 0.2}}}}}]
    args = ["--config", "lfw/qcnn-noisy", "--config", json.dumps({"stages": stages})]
    parser = CommandParser.create()
    config = parser.read([*args, "--model.noise.layer.depolarizing", "0.5"])[0].config
    layer = config["model"]["init_args"]["noise"]["layer"]
    assert layer == {"depolarizing": 0.5, "phase_damping": 0.02}
    staged = stage_configs(parser.read(args)[0].config)["noisy"]
    assert staged["model"]["init_args"]["noise"]["gate"] == {"bit_flip": 0.2}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--config dermamnist/hnn-qc55", "did you mean dermamnist/hnn-qc5?"),
        ("--data.folds 31", "'dark' has 30; use --data.folds 30"),
        ("--data.folds 1", "data.folds must be at least 2"),
        ("--data.fold 5", "data.fold must be 0 to 4"),
        ("--data.path gone.npz", "gone.npz"),
        ("--data.colour red", "colour"),
        ("--model Nothing", "no class is named Nothing; choose from BackboneClassifier, CKAN"),
        ("--model mine.py", "give mine.YourClass"),
        ("--data gone/pictures", "gone/pictures does not exist"),
        ("--data Digits", "a class that takes it with --data: Arrays, ImageFolder"),
        ("--model.chanels [O1]", "did you mean --model.channels?"),
        ("--epochs 2", "did you mean --trainer.max_epochs?"),
        ("--model.channels O1", "write a list in brackets"),
        ("digits/kan", "with --config"),
        ("--model.head quantum --model.head.wires 100000", "at most 10,000"),
        ("--model.channels [ZZ4]", "ZZ4"),
        ("--model.backbone lcnet050", "lcnet_050"),
        ("--loss.class_weights [1,2]", "needs 3 positive numbers"),
        ("--trainer.max_epochs many", "max_epochs"),
        ("--model CNN --model.hidden 1000000000000", "can't allocate memory"),
        ("--model CKAN --model.channels [40000]", "the limit is 524,288"),
        ("--patience 0", "patience must be at least 1"),
        ("--optimizer.lr -1", "learning rate"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(qkzoo, tiny, options, expected):
    assert expected in qkzoo.refuses(f"cv {tiny} {options} --out run")
    assert not Path("run").exists()


def test_a_nan_loss_names_the_way_out(qkzoo, tiny):
    error = qkzoo.refuses(f"fit {tiny} --optimizer SGD --optimizer.lr 1e30 --data.batch_size 8")
    assert "NaN" in error
    assert "--optimizer.lr" in error


def test_an_image_model_refuses_vectors(qkzoo, tiny):
    np.savez("vectors.npz", X=np.eye(40), y=np.arange(40) % 2)
    assert "needs images" in qkzoo.refuses(f"fit {tiny} --data.path vectors.npz")


def test_a_users_own_model_and_dataset_work_once_trusted(qkzoo):
    Path("my_own.py").write_text(
        """
from dataclasses import dataclass
import numpy as np, torch
from qkzoo.datamodules import KFoldDataModule, Samples
from qkzoo.zoo import Classifier

class Line(Classifier):
    def __init__(self, input_shape, num_classes, bias: bool = True, spare: int = 0):
        super().__init__(input_shape, num_classes)
        self.linear = torch.nn.Linear(input_shape[0], num_classes + spare, bias)

    def forward(self, inputs):
        return self.linear(inputs)

@dataclass(kw_only=True, eq=False)
class Signs(KFoldDataModule):
    count: int = 10

    def load(self):
        inputs = np.linspace(-1, 1, self.count)[:, None]
        return Samples(inputs, (inputs[:, 0] > 0).astype(int), [-1, 1])
"""
    )
    own = "--model my_own.Line --model.bias false --data my_own.Signs --data.count 40"
    qkzoo(f"fit {own} --optimizer.lr 1 --trainer.max_epochs 3 --out run")
    assert "--trust my_own" in qkzoo.refuses("test --ckpt_path run/best.ckpt")
    qkzoo("test --ckpt_path run/best.ckpt --trust my_own --out tested")
    assert qkzoo.metrics("tested")["test"]["accuracy"] == 1
    for spare in (-1, 1):
        assert "a logit for each of the 2 classes" in qkzoo.refuses(
            f"fit {own} --model.spare {spare}"
        )
