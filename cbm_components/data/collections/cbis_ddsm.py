"""CBIS-DDSM's case descriptions and lesion crops, turned into a manifest."""

import re
from pathlib import Path

from cbm_components.data.collections.cbis_images import crop_jobs
from cbm_components.data.collections.cbis_views import lesion_ids
from cbm_components.data.collections.download import Download
from cbm_components.data.collections.jobs import Row, run_jobs
from cbm_components.data.collections.output import Prepared, write_output
from cbm_components.data.columns import LESION_ID
from cbm_components.data.manifest import BOX
from cbm_components.data.specks import FILM_PIXEL_MM
from cbm_components.data.table import read_table
from cbm_components.data.task.definition import shipped_task
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import file_digest

HOME_PAGE = "https://doi.org/10.7937/K9/TCIA.2016.7O02S9CY"

_OFFICIAL_NAMES = {"density_grade": "breast_density"}
_NAME_COLUMNS = ("patient_id", "left_or_right_breast", "image_view", "abnormality_id")
_SPLITS = {"train": "Training", "test": "Test"}
# Both are searched, since the CSVs have them the wrong way round for one lesion.
_PATH_COLUMNS = ("cropped_image_file_path", "roi_mask_file_path")


def description_files(task: str) -> dict[str, str]:
    """The names of the official CSVs, by split."""
    return {split: f"{task}_case_description_{split}_set.csv" for split in _SPLITS}


def prepare_cbis_ddsm(task: str, source: Path, out: Path) -> Prepared:
    """Write `manifest.csv`, the crops and `exclusions.csv` of `mass` or `calc` into `out`, keeping the official split.

    `source` holds the official case-description CSVs and the images: DICOM from TCIA or IDC, the JPEG edition, or
    `crops/` with one JPEG or PNG a lesion, named like `Mass-Training_P_00001_LEFT_CC_1.jpg`.
    """
    if source.is_file():
        raise InputError(f"{source} is a file. Give the folder that holds the images and the CSVs, unpacked.")
    download = Download(source)
    paths = _find_descriptions(task, download)
    described = [row for split, path in paths.items() for row in _read_descriptions(task, split, path)]
    concepts = shipped_task(task).concept_names
    ids = lesion_ids(described, concepts)
    described = [row | {LESION_ID: ids[row["case_id"]]} for row in described]
    scale = {"pixel_mm": FILM_PIXEL_MM} if task == "calc" else {}

    def find(folder: Path | None) -> tuple[list[Row], list[str]]:
        series, unreadable = download.find_series(folder)
        jobs = crop_jobs(download, series, {row["case_id"]: row["series_uids"] for row in described})
        results = run_jobs("Finding crops", "lesion", jobs, folder)
        cells = {job.name: rows[0] for job, rows in zip(jobs, results, strict=True)}
        return [row | scale | (cells.get(row["case_id"]) or _missing(row)) for row in described], unreadable

    columns = ["case_id", "patient_id", LESION_ID, "split", "image", *BOX, *scale, "malignant", *concepts]
    return write_output(task, source, out, columns, find)[0]


def _missing(row: Row) -> Row:
    series = "".join(f", and no file of series {uid}" for uid in row["series_uids"])
    return {"reason": f"It has no image: no crops/{row['case_id']}.jpg or .png{series}.", "is_missing": True}


def _find_descriptions(task: str, download: Download) -> dict[str, Path]:
    paths, missing = {}, []
    for split, name in description_files(task).items():
        found = [folder / name for folder, names in download.folders.items() if name in names]
        if not found:
            missing.append(name)
        elif len(found) == 1 or (download.source / name).is_file() or len(set(map(file_digest, found))) == 1:
            paths[split] = found[0]  # the one at the top, if there is one
        else:
            raise InputError(f"{download.source}: {' and '.join(map(download.label, found))} differ. Keep one.")
    if missing:
        raise InputError(
            f"{missing[0]} does not exist in {download.source}{''.join(f', nor does {name}' for name in missing[1:])}. "
            f"Download CBIS-DDSM's case-description CSVs from {HOME_PAGE}, and put them there."
        )
    return paths


def _read_descriptions(task: str, split: str, path: Path) -> list[Row]:
    table = read_table(path, "patient_id")
    rules = shipped_task(task)
    sources = dict.fromkeys(map(rules.source, ("malignant", *rules.concepts)))
    needed = (*_NAME_COLUMNS, *(_OFFICIAL_NAMES.get(source, source) for source in sources))
    missing = [name for name in needed if name not in table.columns]
    refuse_all(path, [f"the column {name} is missing. Use the official file, unchanged." for name in missing])
    rows: dict[str, Row] = {}
    problems = []
    for number, cells in table.rows.items():
        try:
            case_id = f"{task.title()}-{_SPLITS[split]}_{_lesion_name(cells)}"
            if case_id in rows:
                raise InputError(f"{case_id} is described a second time. Use the official file.")
            names = {"case_id": case_id, "patient_id": cells["patient_id"], "series_uids": _series_uids(cells)}
            names["breast"] = f"{cells['patient_id']}_{cells['left_or_right_breast']}"
            names["abnormality"] = cells["abnormality_id"]
            renamed = {ours: cells[official] for ours, official in _OFFICIAL_NAMES.items()}
            rows[case_id] = {**names, "split": split, **rules.labels(cells | renamed)}
        except InputError as error:
            problems.append(f"row {number}, {error}")
    refuse_all(path, problems)
    return list(rows.values())


def _series_uids(cells: dict[str, str]) -> list[str]:
    """A path reads lesion/study/series/file. Its file name is of no use: downloaders number the files afresh."""
    paths = [cells.get(column, "").split("/") for column in _PATH_COLUMNS]
    return list(dict.fromkeys(parts[2] for parts in paths if len(parts) == 4))


def _lesion_name(cells: dict[str, str]) -> str:
    name = "_".join(cells[column] for column in _NAME_COLUMNS)
    if not re.fullmatch(r"P_\d+_(LEFT|RIGHT)_(CC|MLO)_\d+", name):
        raise InputError(f"columns {', '.join(_NAME_COLUMNS)}: {name!r} names no lesion. Use the official file.")
    return name
