"""Draw a checkpoint's splines, circuits, components, channels and worst errors."""

from collections.abc import Sequence
from pathlib import Path

from qkzoo.commands.options import choose_folder, find_data, read_trained
from qkzoo.commands.parser import CommandParser
from qkzoo.errors import InputError
from qkzoo.experiments.explain import explain
from qkzoo.zoo.loading import restore


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("explain", __doc__)
    parser.add_argument("--out", help="A new or empty folder; by default one under runs/.")
    parser.add_argument("--quick", action="store_true", help="Draw less; skip the noise study.")
    parser.add_argument("--without_data", action="store_true", help="Draw the model alone.")
    checkpoint, config, options = read_trained(parser, args)
    folder = choose_folder(options.out, config["model"]["class_path"])
    _check_empty(folder)
    model = restore(checkpoint, config["model"])
    data = None if options.without_data else find_data(config, model, args)
    exhibits = explain(model, data, quick=options.quick)
    if not exhibits:
        raise InputError(
            f"this {type(model).__name__} has no KAN, circuit or PCA, so only its errors can be "
            "shown, and those need its data; give --data.root or --data.path"
        )
    for name, exhibit in exhibits.items():
        exhibit.write(folder, name)
        print(f"{name}: {exhibit.title}")
    print(f"The files are in {folder}")


def _check_empty(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise FileExistsError(f"--out {folder} is in use; name a new or empty folder")
