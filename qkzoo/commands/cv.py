"""Cross-validate one model."""

from collections.abc import Sequence

from qkzoo.commands.console import print_results
from qkzoo.commands.options import add_training_options, on_cluster, read_training
from qkzoo.commands.parser import CommandParser
from qkzoo.commands.report import report_on
from qkzoo.experiments.crossval import cross_validate
from qkzoo.runs import store
from qkzoo.runs.claims import is_first_rank
from qkzoo.runs.preparation import TaskMaker
from qkzoo.runs.tracking import tracked


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("cv", __doc__)
    add_training_options(parser)
    config, options, settings = read_training(parser, args)
    folder = settings.folder
    assert folder is not None
    fold = config["data"]["init_args"]["fold"]
    with tracked(config, folder, settings.wandb, fold=fold) as tracker:
        with on_cluster(settings, options.cluster) as connected:
            fits = cross_validate(config, connected, tracker)
        if is_first_rank():
            print_results(fits, folder)
            if options.report:
                # Of the jobs that share a folder, the last reports on it, each other on its fold.
                subject = folder if store.is_finished(folder) else folder / f"fold-{fold}"
                report_on(subject, TaskMaker(config, settings.datasets))
