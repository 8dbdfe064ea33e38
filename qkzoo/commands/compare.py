"""Train several models on the same folds, and test which is better.

A MODEL is a recipe, a YAML file, a class such as Forest, or the import path of a scikit-learn
classifier. Any other option of `qkzoo cv`, such as --data.folds 5, holds for every model.
"""

import argparse
import re
from collections.abc import Sequence
from functools import partial

import yaml

from qkzoo.analysis.comparison import compare
from qkzoo.analysis.metric_list import METRICS
from qkzoo.commands.console import print_study
from qkzoo.commands.options import REPORT, add_training_options, on_cluster, read_settings
from qkzoo.commands.parser import CommandParser
from qkzoo.commands.report import no_report
from qkzoo.config import Config, Recipe
from qkzoo.config.keys import short_key
from qkzoo.config.models import is_import_path
from qkzoo.errors import InputError, is_users, warn_on_failure
from qkzoo.experiments.comparison import as_study, choose_metric, plan_comparison, run_comparison
from qkzoo.experiments.contenders import Entrant, name_of, read_entrants
from qkzoo.experiments.planning import Plan
from qkzoo.experiments.training import Settings
from qkzoo.runs import store
from qkzoo.runs.claims import is_first_rank


def run(args: Sequence[str]) -> None:
    options, rest = _parser().parse_known_args(args)
    if asked := [k for k, arg in enumerate(rest) if arg.partition("=")[0].endswith(".help")]:
        CommandParser.create("compare").read(rest[asked[0] :])
    settings = read_settings(options, "compare")
    metric = choose_metric(options.metric, settings.folder)
    plan = plan_comparison(read_models(rest), settings, options.controls)
    if options.print_config:
        print(yaml.safe_dump({each.name: each.config for each in plan.contenders}, sort_keys=False))
        return
    with on_cluster(settings, options.cluster) as connected:
        run_comparison(plan, connected, metric)
    if is_first_rank():
        _conclude(plan, settings, metric, options.report == "true")


def read_models(args: Sequence[str]) -> dict[str, Recipe]:
    """Read the models that a command line names, each with the options that they share."""
    models, shared = _split_arguments(args)
    if not models:
        raise InputError("which models? Name recipes or YAML files; `qkzoo list` shows the recipes")
    parser = CommandParser.create("compare")
    found = (
        (arg, re.match(r"model\.(\w+)", short_key(arg[2:].partition("=")[0]))) for arg in shared
    )
    of_models = {arg: match[1] for arg, match in found if match}

    def read(model: str, base: Config, arguments: Sequence[str]) -> Recipe:
        own = [arg for arg in shared if arg not in of_models or of_models[arg] in arguments]
        option = "--model" if is_import_path(model) else "--config"
        return parser.read([f"{option}={model}", *own], base)[0]

    entrants = [Entrant(name_of(m), is_import_path(m), partial(read, m)) for m in models]
    return read_entrants(entrants, of_models.values())


def _split_arguments(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Tell the models from the options, and join each option to its one value."""
    models, options, rest = [], [], iter(args)
    for arg in rest:
        if not arg.startswith("-"):
            models.append(arg)
        elif "=" in arg:
            options.append(arg)
        elif (value := next(rest, None)) is None or value.startswith("--"):
            raise InputError(f"{arg} is no switch, and has no value; see `qkzoo compare --help`")
        else:
            options.append(f"{arg}={value}")
    return models, options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "qkzoo compare",
        usage="qkzoo compare MODEL [MODEL ...] [options]",
        description=__doc__,
        allow_abbrev=False,
        exit_on_error=False,
    )
    add = parser.add_argument
    add("--controls", action="store_true", help="Add each model's twins, and simple baselines.")
    add("--metric", help=f"The primary metric: {', '.join(METRICS)}. By default the first.")
    add("--print_config", action="store_true", help="Show every model's config, and train none.")
    add_training_options(parser)
    add("--report", type=str.lower, choices=("true", "false"), default="true", help=REPORT)
    return parser


def _conclude(plan: Plan, settings: Settings, metric: str, reports: bool) -> None:
    folder, sound = settings.folder, [each for each in plan.contenders if not each.failure]
    assert folder is not None
    if not all(each.is_finished for each in sound):
        print(f"Other folds are unfinished; `qkzoo report {folder}` covers those that are done")
    elif any(not each.is_control for each in sound):
        study = as_study(plan, settings, metric, exhibits=reports)
        families = compare(study)
        print_study(study, families)
        print(f"Results are in {folder}")
        if reports:
            with warn_on_failure(no_report(folder)):
                from qkzoo.analysis.report import write_report

                print(f"The report is {write_report(study, families, folder)}")
    failed = [(each, each.failure) for each in plan.contenders if each.failure]
    for _, failure in failed:
        if not is_users(failure.error):
            failure.throw()
    for first, failure in failed[:1]:
        raise InputError(
            f"{len(failed)} of {len(plan.contenders)} models failed; {first.name}: "
            f"{failure.line} (see {folder / first.folder / store.FAILURE})"
        )
