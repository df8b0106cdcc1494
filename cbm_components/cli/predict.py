"""`cbm predict`."""

import gc
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from cbm_components.cli.arguments import add_model, add_overwrite
from cbm_components.data.manifest import MANIFEST, ManifestRows
from cbm_components.errors import InputError
from cbm_components.files import json_text
from cbm_components.spelling import ANSWERS

if TYPE_CHECKING:
    from cbm_components.explain.model import Model

_TABLES = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_ONE_LESION_ONLY = ("at", "box", "pixel_mm", "series", "case_id", "correct", "report", "dicom_sr")
# How an earlier output of the same kind starts. Any other file is someone's work.
_OWN_OUTPUT = {
    "output": rb"\Acase_id,malignancy,[^\n]*input_warning\n",
    "report": rb'<meta name="generator" content="cbm-components',
    "dicom_sr": rb"(?s)\A.{128}DICM.*cbm-components",
}


def add_commands(add_command: Callable[..., ArgumentParser]) -> None:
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
    add("input", metavar="INPUT", help="a DICOM file, folder or zip; a NIfTI, PNG or JPEG file; or a manifest")
    add("--at", metavar="X,Y,Z", type=_numbers, help="CT: the lesion's center in patient coordinates (LPS, mm)")
    add("--box", metavar="X0,Y0,X1,Y1", type=_numbers, help="mammogram: the lesion's edges in pixels; x is the column")
    add("--pixel_mm", metavar="MM", type=float, help="calcifications: a pixel's width, where the file states none")
    add("--series", metavar="UID", help="which series, where INPUT holds several that fit")
    add("--correct", metavar="NAME=VALUE,...", type=_corrections, action="extend", help="replace concepts: 0 to 1")
    add("--case_id", metavar="TEXT", help="the lesion's name in the results (default: that of INPUT)")
    add("--json", action="store_true", help="print JSON; for a manifest, one object a line")
    add("--output", metavar="FILE.csv", type=Path, help="write the probabilities as a table")
    add("--report", metavar="FILE.html", type=Path, help="write a page with saliency maps and correction controls")
    add("--dicom_sr", metavar="FILE.dcm", type=Path, help="write a DICOM structured report")
    add_overwrite(predict, "replace a file that is not ours")
    add("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    add("--amp", action="store_true", help="run the backbone in 16 bits where the device has them: faster, less exact")
    predict.set_defaults(run=_predict)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("\N{MINUS SIGN}", "-").strip("()[] ").split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not numbers with commas between them, such as 56.2,86.2,-115") from None


def _corrections(text: str) -> list[tuple[str, float]]:
    pairs = [part.partition("=")[::2] for part in text.split(",") if part.strip()]
    try:
        return [(name, float(ANSWERS.get(value.strip().lower(), value))) for name, value in pairs]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not corrections such as spiculation=1,round=0") from None


def _predict(options: Namespace) -> None:
    manifest = _as_manifest(options)
    _check_outputs(options)
    rows = ManifestRows(manifest) if manifest else None
    model = _load_model(options)
    if rows:
        from cbm_components.explain.batch import BatchPredictor

        BatchPredictor(rows=rows, model=model).write(options.output, print_json=options.json)
    else:
        _predict_one(model, options)


def _load_model(options: Namespace) -> "Model":
    # Importing torch and timm makes a great many objects and no garbage; the collector's passes cost a third of a run.
    gc.disable()
    try:
        from cbm_components.explain.model import load_model

        return load_model(options.model, options.device, amp=options.amp)
    finally:
        gc.freeze()
        gc.enable()


def _predict_one(model: "Model", options: Namespace) -> None:
    from cbm_components.explain.batch import save_table
    from cbm_components.explain.explanation import check_corrections

    corrections = check_corrections(options.correct or [], model.concepts)
    position = {"at": options.at, "box": options.box, "pixel_mm": options.pixel_mm, "series_uid": options.series}
    explanation = model.explain(options.input, **position, case_id=options.case_id).correct(corrections)
    if options.dicom_sr:  # first, since it alone may still be refused
        model.write_dicom_sr(explanation, options.dicom_sr)
    if options.report:
        model.write_report(explanation, options.report)
    if options.output:
        save_table(options.output, model.concepts, [explanation], corrected=bool(corrections))
    if options.json:
        sys.stdout.write(json_text(explanation.as_dict()))
    else:
        print(explanation, model.facts.disclaimer, sep="\n\n")
    if explanation.warnings and (options.json or not sys.stdout.isatty()):
        print("warning:", *explanation.warnings, file=sys.stderr)


def _as_manifest(options: Namespace) -> Path | None:
    path = Path(options.input)
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f'{path} is a workbook. Save its sheet as "CSV UTF-8", and give that.')
    given = [name for name in _ONE_LESION_ONLY if getattr(options, name) is not None]
    if path.suffix.lower() not in _TABLES:
        is_cohort = options.input and not (options.at or options.box) and (path / MANIFEST).is_file()
        if not is_cohort:
            return None
        path /= MANIFEST
    if not path.is_file():
        raise InputError(f"The manifest {path} does not exist. Check the path.")
    if given:
        raise InputError(f"--{given[0]} is for one lesion, and {path} is a manifest. Give that lesion's image instead.")
    return path


def _check_outputs(options: Namespace) -> None:
    taken = {Path(options.input).resolve(): "INPUT"}
    for name, start in _OWN_OUTPUT.items():
        if (path := getattr(options, name)) is None:
            continue
        if (other := taken.setdefault(path.resolve(), f"--{name}")) != f"--{name}":
            raise InputError(f"--{name} {path} is also {other}. Choose another file name.")
        if path.exists() and not path.is_file():
            raise InputError(f"--{name} {path} is not a file. Give a file's name.")
        if path.exists() and not options.overwrite:
            with path.open("rb") as file:
                content = file.read(8192)
            if content and not re.search(start, content):
                raise InputError(
                    f"{path} exists, and is not an earlier --{name}. Choose another name, or pass --overwrite true."
                )
