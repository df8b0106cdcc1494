"""`cbm predict`."""

import gc
import re
import sys
from argparse import ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbm_components.cli.arguments import AddCommand, add_flag, add_model
from cbm_components.cli.folders import manifest_for
from cbm_components.data.manifest import ManifestRows
from cbm_components.data.table import TABLE_SUFFIXES
from cbm_components.data.task.definition import read_task
from cbm_components.errors import InputError
from cbm_components.explain.report_folder import INDEX, check_report_folder
from cbm_components.files import json_text
from cbm_components.shipped import find_bundle

if TYPE_CHECKING:
    from cbm_components.explain.model import Model

_ONE_LESION_ONLY = ("view", "at", "box", "mask", "mask_label", "series", "case_id", "correct", "dicom_sr")
_OUTPUTS = ("output", "report", "dicom_sr")
# Those of `Model.explain`, by the option that gives each. No two views have one position, but they may share the rest.
_POSITIONS = {"at": "at", "box": "box", "mask": "mask"}
_VIEW_ARGUMENTS = {**_POSITIONS, "mask_label": "mask_label", "pixel_mm": "pixel_mm", "series": "series_uid"}


def add_commands(add_command: AddCommand) -> None:
    predict = add_command(
        "predict",
        help="explain one lesion, or predict a manifest of many",
        description="A lesion's malignancy and the concepts behind it. For research use only.",
        epilog="Example: cbm predict runs/lidc scan.zip --at 56.2,86.2,-115 --report nodule.html",
    )
    # Or argparse would take the point -61,12.5,-98 for a flag.
    predict._negative_number_matcher = re.compile(r"^-[\d.]")
    add_model(predict)
    add = predict.add_argument
    add("input", metavar="INPUT", help="an image file, a DICOM folder or zip, or a manifest")
    view = "another view of the lesion, to pool with INPUT; give --at, --box or --mask once for each, in their order"
    add("--view", metavar="IMAGE", action="append", help=view)
    add_by_view = partial(add, action="append")
    add_by_view("--at", metavar="X,Y,Z", type=_numbers, help="CT: the lesion's center in patient coordinates (LPS, mm)")
    add_by_view(
        "--box", metavar="X0,Y0,X1,Y1", type=_numbers, help="mammogram: the lesion's edges in pixels; x is the column"
    )
    add_by_view(
        "--mask", help="the lesion's outline, in place of --at or --box: NIfTI, NRRD, PNG, DICOM SEG, RTSTRUCT, ..."
    )
    add_by_view("--mask_label", metavar="N", help="which lesion, where the mask holds several: its number or its name")
    add_by_view("--pixel_mm", metavar="MM", type=float, help="a pixel's width, in place of the file's; calc needs one")
    add_by_view("--series", metavar="UID", help="which series, where INPUT holds several that fit")
    correct = "answer concepts: 0 to 1, a grade or a group's member, as in spiculated=1,breast_density=C,shape=oval"
    add("--correct", metavar="NAME=VALUE,...", type=_corrections, action="extend", help=correct)
    add("--case_id", metavar="TEXT", help="the lesion's name in the results (default: that of INPUT)")
    add("--json", action="store_true", help="print JSON; for a manifest, one object a line")
    add("--output", metavar="FILE.csv", type=Path, help="write the probabilities as a table")
    report = "write a page with maps and correction controls; for a manifest, a folder of pages with an index"
    add("--report", metavar="FILE.html|DIR", type=Path, help=report)
    add("--dicom_sr", metavar="FILE.dcm", type=Path, help="write a DICOM structured report")
    add_flag(predict, "overwrite", "replace files that exist")
    add("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    add("--amp", action="store_true", help="run the backbone in 16 bits where the device has them: faster, less exact")
    predict.set_defaults(run=_predict)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("\N{MINUS SIGN}", "-").strip("()[] ").split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not numbers with commas between them, such as 56.2,86.2,-115") from None


def _corrections(text: str) -> list[tuple[str, str]]:
    # A comma with no NAME= after it is part of a value, as in a grade called "mild, focal".
    pairs = [part.strip(", ").partition("=")[::2] for part in re.split(r",(?=[^,]*=)", text) if part.strip(", ")]
    if not all(value.strip() for _, value in pairs):
        raise ArgumentTypeError(f"{text!r} is not corrections such as spiculation=1,round=0")
    return pairs


def _predict(options: Namespace) -> None:
    manifest = _as_manifest(options)
    _check_outputs(options, manifest)
    rows, views = None, _views(options)
    if manifest:
        rows = ManifestRows(manifest, pixel_mm=views[0].get("pixel_mm"), task=read_task(find_bundle(options.model)))
        if options.report:
            check_report_folder(options.report, len(rows), overwrite=options.overwrite)
    model = _load_model(options)
    if rows:
        from cbm_components.explain.batch import BatchPredictor

        BatchPredictor(rows=rows, model=model).write(options.output, print_json=options.json, reports=options.report)
    else:
        _predict_one(model, views, options)


def _views(options: Namespace) -> list[dict[str, Any]]:
    """For INPUT and each --view, the arguments of `Model.explain`."""
    views = [{"image": image} for image in (options.input, *(options.view or ()))]
    for option, argument in _VIEW_ARGUMENTS.items():
        if not (values := getattr(options, option)):
            continue
        if len(views) == 1 or (len(values) == 1 and option not in _POSITIONS):
            values = values[-1:] * len(views)
        if len(values) != len(views):
            raise InputError(
                f"There are {len(views)} views and {len(values)} of --{option}. Give one for INPUT, and then one for "
                "each --view."
            )
        for view, value in zip(views, values, strict=True):
            view[argument] = value
    return views


def _load_model(options: Namespace) -> "Model":
    # Importing torch and timm makes a great many objects and no garbage; the collector's passes cost a third of a run.
    gc.disable()
    try:
        from cbm_components.explain.model import load_model

        return load_model(options.model, options.device, amp=options.amp)
    finally:
        gc.freeze()
        gc.enable()


def _predict_one(model: "Model", views: list[dict[str, Any]], options: Namespace) -> None:
    from cbm_components.explain.batch import save_table
    from cbm_components.explain.corrections import check_corrections

    terms = {name: model.info.term_for(name) for name in model.concepts}
    corrections = check_corrections(options.correct or [], terms, typed=True)
    first = model.explain(**views[0], case_id=options.case_id)
    explanation = first.pooled_with(*(model.explain(**view) for view in views[1:])).correct(corrections)
    if options.dicom_sr:  # first, since it alone may still be refused
        model.write_dicom_sr(explanation, options.dicom_sr)
    if options.report:
        model.write_report(explanation, options.report)
    if options.output:
        save_table(options.output, model.concepts, [explanation], corrected=bool(corrections), pooled=len(views) > 1)
    if options.json:
        sys.stdout.write(json_text(explanation.as_dict()))
    else:
        print(explanation, model.info.disclaimer, sep="\n\n")
    if explanation.warnings and (options.json or not sys.stdout.isatty()):
        print("warning:", *explanation.warnings, file=sys.stderr)


def _as_manifest(options: Namespace) -> Path | None:
    path = Path(options.input)
    given = [name for name in _ONE_LESION_ONLY if getattr(options, name) is not None]
    if path.suffix.lower() not in TABLE_SUFFIXES:
        is_placed = options.at or options.box or options.mask
        otherwise = "The folder is read as one image"
        if not options.input or is_placed or not (found := manifest_for(path, options.model, otherwise)):
            return None
        path = found
    if not path.is_file():
        raise InputError(f"The manifest {path} does not exist. Check the path.")
    if given:
        raise InputError(f"--{given[0]} is for one lesion, and {path} is a manifest. Give that lesion's image instead.")
    return path


def _check_outputs(options: Namespace, manifest: Path | None) -> None:
    taken = {Path(options.input).resolve(): "INPUT"} | {
        Path(path).resolve(): f"--{name}" for name in ("view", "mask") for path in getattr(options, name) or ()
    }
    outputs = {name: path for name in _OUTPUTS if (path := getattr(options, name))}
    if manifest:
        taken[manifest.resolve()] = "INPUT"
        if folder := outputs.pop("report", None):
            taken |= dict.fromkeys([folder.resolve(), (folder / INDEX).resolve()], "--report")
    for name, path in outputs.items():
        if (other := taken.setdefault(path.resolve(), f"--{name}")) != f"--{name}":
            raise InputError(f"--{name} {path} is also {other}. Choose another file name.")
        if path.exists() and not path.is_file():
            raise InputError(f"--{name} {path} is not a file. Give a file's name.")
        if path.exists() and not options.overwrite:
            raise InputError(f"--{name} {path} exists. Choose another name, or pass --overwrite true.")
