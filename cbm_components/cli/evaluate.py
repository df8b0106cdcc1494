"""`cbm evaluate`."""

from argparse import Namespace
from pathlib import Path

from cbm_components.cli.arguments import ALLOW_FLAGGED, AddCommand, add_flag, add_model
from cbm_components.errors import InputError

_NOT_OPTIONS = ("run", "model", "data", "out")


def add_commands(add_command: AddCommand) -> None:
    evaluate = add_command(
        "evaluate",
        help="validate a model on your cohort, with figures and tables for a paper",
        description="Score a model on labeled lesions that it has not seen. For research use only.",
        epilog="Example: cbm evaluate lidc my_cohort results --by site --compare lung_rads",
    )
    add_model(evaluate)
    add = evaluate.add_argument
    add("data", metavar="DATA", help="a manifest, a sheet that the model's task file reads, or the folder of either")
    add("out", metavar="OUT", help="the folder for report.html, metrics.json, predictions.csv and the figures")
    add("--by", metavar="COLUMN", action="append", help="also score each subgroup of this column; may be repeated")
    add("--per", choices=("lesion", "patient"), default="lesion", help="what counts once (default: lesion)")
    add("--compare", metavar="COLUMN", help="a clinical score or another model's, to test the model against")
    split = "which rows (default: those marked test, or with no split column every patient who is new to the model)"
    add("--split", choices=("test", "validation", "all"), help=split)
    add("--recalibrate_to", metavar="DIR", help="also write a copy of the model that is calibrated on these lesions")
    add("--cohort_label_meaning", metavar="TEXT", help="for that copy, what malignant means in this cohort")
    add("--pixel_mm", metavar="MM", type=float, help="a pixel's width, for the rows that state none")
    add("--cache_dir", metavar="DIR", help="keep crops here between runs")
    add("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    add_flag(evaluate, *ALLOW_FLAGGED)
    add_flag(evaluate, "overwrite", "replace the results of an earlier evaluation in OUT")
    evaluate.set_defaults(run=_evaluate)


def _evaluate(options: Namespace) -> None:
    from cbm_components.evaluation.output import LEFT_OUT, REPORT
    from cbm_components.evaluation.run import evaluate

    given = {name: value for name, value in vars(options).items() if name not in _NOT_OPTIONS}
    report = evaluate(options.model, options.data, options.out, **given)["report"]
    print(*report["summary"], f"The report is {Path(options.out, REPORT)}", sep="\n\n")
    if unreadable := report["left_out"]["unreadable"]:
        raise InputError(
            f"The results leave out rows that could not be read: {unreadable:,}, listed above and in "
            f"{Path(options.out, LEFT_OUT)}. Mend them, and run again with --overwrite true."
        )
