"""CBIS-DDSM's case descriptions and lesion crops, turned into a manifest."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbm_components.data.images import read_picture
from cbm_components.data.manifest import BOX, MANIFEST
from cbm_components.data.positions import LARGEST_READY_CROP_PIXELS
from cbm_components.data.table import read_table
from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.files import csv_text, replacing, write_text
from cbm_components.progress import progress_bar

EXCLUSIONS = "exclusions.csv"

# By task, the descriptors that each column of the case descriptions may hold.
DESCRIPTORS = {
    "mass": {
        "mass_shape": (
            "round",
            "oval",
            "lobulated",
            "irregular",
            "architectural_distortion",
            "lymph_node",
            "focal_asymmetric_density",
            "asymmetric_breast_tissue",
        ),
        "mass_margins": ("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated"),
    },
    "calc": {
        "calc_type": (
            "punctate",
            "amorphous",
            "pleomorphic",
            "fine_linear_branching",
            "round_and_regular",
            "lucent_center",
            "eggshell",
            "coarse",
            "dystrophic",
            "large_rodlike",
            "vascular",
            "skin",
        ),
        "calc_distribution": ("clustered", "linear", "segmental", "regional", "diffusely_scattered"),
    },
}
_SPELLINGS = {"lucent_centered": "lucent_center"}
_TOO_RARE = {"milk_of_calcium"}  # two lesions
_UNKNOWN = ("", "n/a")
_MALIGNANT = {"malignant": 1, "benign": 0, "benign_without_callback": 0}
_DENSITY = {"0": None, **dict.fromkeys(_UNKNOWN), **{str(grade): round((grade - 1) / 3, 6) for grade in (1, 2, 3, 4)}}
_NAME_COLUMNS = ("patient_id", "left_or_right_breast", "image_view", "abnormality_id")
_SPLITS = {"train": "Training", "test": "Test"}


@dataclass(frozen=True)
class Prepared:
    lesions: int
    excluded: int


def concepts_of(task: str) -> list[str]:
    return [*(name for names in DESCRIPTORS[task].values() for name in names), "breast_density"]


def prepare_cbis_ddsm(task: str, source: Path, out: Path) -> Prepared:
    """Write `manifest.csv`, `crops/` and `exclusions.csv` into `out`, keeping the official split.

    Args:
        task: `mass` or `calc`.
        source: Holds the official case-description CSVs, and `crops/` with one JPEG or PNG a lesion, named like
            `Mass-Training_P_00001_LEFT_CC_1.jpg`.
        out: Made if need be. A different manifest that is already there is never replaced.
    """
    described = [row for split in _SPLITS for row in _read_descriptions(task, split, source)]
    crops = {path.stem: path for suffix in ("jpg", "jpeg", "png") for path in source.glob(f"crops/*.{suffix}")}
    rows = [row | _image_cells(crops.get(row["case_id"])) for row in progress_bar("Checking crops", described)]
    found = [row for row in rows if "image" in row]
    excluded = [row for row in rows if "reason" in row]
    if not found:
        raise InputError(
            f"{source / 'crops'} has none of the {len(described)} {task} images that the CSVs describe. "
            f"Put one JPEG or PNG a lesion there, named like {task.title()}-Training_P_00001_LEFT_CC_1.jpg."
        )
    text = csv_text(["case_id", "patient_id", "split", "image", *BOX, "malignant", *concepts_of(task)], found)
    manifest = out / MANIFEST
    if manifest.exists() and manifest.read_bytes() != text.encode():
        raise InputError(
            f"{manifest} exists and differs from what would be written. Move it, or choose another folder."
        )
    for row in progress_bar("Copying crops", found, unit="lesion"):
        with replacing(out / row["image"]) as partial:
            shutil.copyfile(source / row["image"], partial)
    write_text(out / EXCLUSIONS, csv_text(["case_id", "reason"], excluded))
    write_text(manifest, text)
    return Prepared(len(found), len(excluded))


def _image_cells(path: Path | None) -> dict[str, Any]:
    """A lesion's `image` and box, or the `reason` why it has none."""
    if path is None:
        return {"reason": "It has no image in crops/."}
    try:
        height, width = read_picture(path).pixels.shape
    except InputError as error:
        return {"reason": f"{path.name} {error}"}
    # A few crops are so large that, without a box, they would be taken for whole mammograms.
    box = (0, 0, width, height) if height * width > LARGEST_READY_CROP_PIXELS else (None,) * 4
    return {"image": f"crops/{path.name}", **dict(zip(BOX, box, strict=True))}


def _read_descriptions(task: str, split: str, source: Path) -> list[dict[str, Any]]:
    path = source / f"{task}_case_description_{split}_set.csv"
    if not path.is_file():
        raise InputError(f"{path} does not exist. Put CBIS-DDSM's official case-description CSVs in {source}.")
    table = read_table(path, "patient_id")
    missing = [
        name
        for name in (*_NAME_COLUMNS, "pathology", "breast_density", *DESCRIPTORS[task])
        if name not in table.columns
    ]
    refuse_all(path, [f"the column {name} is missing. Use the official file, unchanged." for name in missing])
    rows, problems = [], []
    for number, cells in table.rows.items():
        try:
            case_id = f"{task.title()}-{_SPLITS[split]}_{_lesion_name(cells)}"
            rows.append({"case_id": case_id, "patient_id": cells["patient_id"], "split": split, **_labels(task, cells)})
        except InputError as error:
            problems.append(f"row {number}, {error}")
    refuse_all(path, problems)
    return rows


def _lesion_name(cells: dict[str, str]) -> str:
    name = "_".join(cells[column] for column in _NAME_COLUMNS)
    if not re.fullmatch(r"P_\d+_(LEFT|RIGHT)_(CC|MLO)_\d+", name):
        raise InputError(f"columns {', '.join(_NAME_COLUMNS)}: {name!r} names no lesion. Use the official file.")
    return name


def _labels(task: str, cells: dict[str, str]) -> dict[str, float | None]:
    def known(column: str, word: str, words: Any) -> str:
        if word not in words:
            raise InputError(f"column {column}: {cells[column]!r} is not known. {did_you_mean(word, words)}")
        return word

    labels: dict[str, float | None] = {
        "malignant": _MALIGNANT[known("pathology", cells["pathology"].lower(), _MALIGNANT)],
        "breast_density": _DENSITY[known("breast_density", cells["breast_density"].lower(), _DENSITY)],
    }
    for column, names in DESCRIPTORS[task].items():
        cell = cells[column].lower()
        if cell in _UNKNOWN:
            labels |= dict.fromkeys(names)
            continue
        words = [_SPELLINGS.get(word, word) for word in cell.split("-") if word not in _TOO_RARE]
        present = {known(column, word, names) for word in words}
        labels |= {name: int(name in present) for name in names}
    return labels
