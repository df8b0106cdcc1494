"""A task and its data, as the benchmarks are given them."""

from argparse import ArgumentParser
from collections.abc import Collection, Sequence
from pathlib import Path

from cbm_components.data.manifest import MANIFEST, find_manifest
from cbm_components.data.table import read_table
from cbm_components.files import csv_text, write_text
from cbm_components.shipped import TASKS, find_bundle

Row = dict[str, str]


def task_parser(description: str | None, *, with_data: bool = True) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("task", help=f"{', '.join(TASKS)} or a bundle's folder")
    if with_data:
        parser.add_argument("dataset_dir", type=Path, help="a manifest, or its folder")
    return parser


def config_file(task: str, name: str) -> Path:
    return find_bundle(task).resolve() / "configs" / name


def manifest_rows(dataset_dir: Path) -> list[Row]:
    """With paths to the images that hold in any folder."""
    manifest = find_manifest(dataset_dir)
    rows = read_table(manifest, "case_id").rows.values()
    return [{**row, "image": str(manifest.parent / row["image"])} for row in rows]


def write_manifest(folder: Path, rows: Sequence[Row], columns: Collection[str] | None = None) -> None:
    """With `columns`, only those are kept."""
    kept = [name for name in rows[0] if columns is None or name in columns]
    write_text(folder / MANIFEST, csv_text(kept, ({name: row[name] for name in kept} for row in rows)))


def repeated(rows: Sequence[Row], copies: int, folder: Path) -> list[Row]:
    """Each row so many times, as other patients.

    Rows that share an image and give no position are refused, so each copy reaches the images by links in `folder`.
    """
    images = [Path(row["image"]) for row in rows]
    parents = dict.fromkeys(image.parent for image in images)
    result = []
    for copy in range(copies):
        links = {parent: folder / f"images-{copy}-{index}" for index, parent in enumerate(parents)}
        for parent, link in links.items():
            link.symlink_to(parent, target_is_directory=True)
        for row, image in zip(rows, images, strict=True):
            names = {name: f"{row[name]}-{copy}" for name in ("case_id", "patient_id")}
            result.append({**row, **names, "image": str(links[image.parent] / image.name)})
    return result
