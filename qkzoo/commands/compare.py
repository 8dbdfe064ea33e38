"""Train several models on the same folds, and test which is better.

A MODEL is a recipe, a YAML file, or a class such as Forest.
Any other option of `qkzoo cv`, such as --data.folds 5 or --data Table, holds for every model.
"""

import argparse
import secrets
from collections.abc import Sequence
from pathlib import Path

import yaml

from qkzoo.analysis.comparison import compare
from qkzoo.analysis.study import FAILURE_FILE, METRICS, STUDY_FILE, check_metric, slug
from qkzoo.config import Config, ConfigParser
from qkzoo.experiments import contenders
from qkzoo.experiments.folders import choose_folder, is_first_rank, read_config, read_results
from qkzoo.experiments.planning import Entry, make_plan
from qkzoo.experiments.reporting import REPORT, expendable, gather
from qkzoo.experiments.study import Runner, claim
from qkzoo.experiments.summary import print_study
from qkzoo.experiments.training import Job
from qkzoo.experiments.workers import available_cores, one_thread
from qkzoo.files import read_json


def run(args: Sequence[str]) -> None:
    options, rest = _parser().parse_known_args(args)
    if asked := [k for k, arg in enumerate(rest) if arg.partition("=")[0].endswith(".help")]:
        ConfigParser.create("compare").read(rest[asked[0] :])
    recipes, overrides = contenders.split_arguments(rest)
    if not recipes:
        raise ValueError("which models? Name recipes or YAML files; `qkzoo list` shows the recipes")
    if options.workers is not None and options.workers < 1:
        raise ValueError(f"--workers must be at least 1, not {options.workers}")
    folder = choose_folder(options.out, {"model": {"class_path": "compare"}}, options.resume)
    metric = options.metric or read_json(folder / STUDY_FILE).get("metric", "auc_macro")
    check_metric(metric)
    job = Job(options.resume, options.init_from and Path(options.init_from), options.wandb)
    configs = contenders.read_configs(recipes, overrides)
    _draw_seeds(configs, folder)
    with one_thread():
        data = contenders.share_folds(configs, job, contenders.sets_repeats(recipes, overrides))
        plan = make_plan(configs, data, options.controls)
    if options.print_config:
        print(yaml.safe_dump({entry.name: entry.config for entry in plan.entries}, sort_keys=False))
        return
    one_of_many = plan.entries[0].config["data"]["init_args"]["fold"] is not None  # an array job
    claim(folder, plan, metric, options.resume or one_of_many)
    reports = options.report == "true"
    Runner(folder, job, options.workers or available_cores(), reports).run(plan.entries)
    if is_first_rank():
        _conclude(folder, plan.entries, job, reports)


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
    add("--out", help="The study's folder; by default a new one under runs/.")
    add("--resume", action="store_true", help="Continue the study in --out.")
    add("--workers", type=int, help="Processes for small models' fits; by default one a core.")
    add("--init_from", help="A cv run whose finished stages the staged recipes reuse.")
    add("--wandb", metavar="PROJECT", help="Log each model as a run of this W&B project.")
    add("--report", type=str.lower, choices=("true", "false"), default="true", help=REPORT)
    return parser


def _draw_seeds(configs: dict[str, Config], folder: Path) -> None:
    """A seed that is left to chance is drawn once, and then read from the study."""
    drawn = secrets.randbits(32)
    for name, config in configs.items():
        if isinstance(config["seed_everything"], bool):
            if ((home := folder / slug(name)) / "config.yaml").exists():
                drawn = read_config(home)["seed_everything"]
            config["seed_everything"] = drawn


def _conclude(folder: Path, entries: Sequence[Entry], job: Job, reports: bool) -> None:
    sound = [entry for entry in entries if not entry.failure]
    if not all(read_results(folder / entry.folder) for entry in sound):
        print(f"Other folds are unfinished; `qkzoo report {folder}` covers those that are done")
    elif any(not entry.is_control for entry in sound):
        study = gather([folder], trust=None, explain=reports, job=job)
        families = compare(study)
        print_study(study, families)
        print(f"Results are in {folder}")
        if reports:
            with expendable(f"{folder} has no report; try `qkzoo report {folder}`"):
                from qkzoo.analysis.report import write_report

                print(f"The report is {write_report(study, families, folder)}")
    if failed := [entry for entry in entries if entry.failure]:
        first = failed[0]
        raise ValueError(
            f"{len(failed)} of {len(entries)} models failed; {first.name}: "
            f"{str(first.failure).splitlines()[0]} (see {folder / first.folder / FAILURE_FILE})"
        )
