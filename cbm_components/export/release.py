"""`cbm export`: one version of one bundle, written whole or not at all."""

import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from cbm_components.bundle.metadata import NOT_STATED
from cbm_components.data.task.definition import read_task
from cbm_components.errors import InputError, first_line
from cbm_components.explain.model import Model, load_model
from cbm_components.export.archive import checksum_line, left_out, shared_files, without_local_start, write_zip
from cbm_components.export.graphs import (
    TOLERANCE,
    generated_crops,
    probabilities,
    real_crops,
    write_onnx,
    write_torchscript,
)
from cbm_components.extras import require_package
from cbm_components.files import json_text, replacing

FORMATS = {"zip": (".zip", ".zip.sha256"), "torchscript": (".ts",), "onnx": (".onnx",)}

_WRITERS = {"torchscript": write_torchscript, "onnx": write_onnx}
_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,79}", re.ASCII)
_VERSION = re.compile(r"\d{1,9}\.\d{1,9}\.\d{1,9}", re.ASCII)


@dataclass(frozen=True)
class Release:
    """What `export_bundle` wrote.

    Attributes:
        differences: For TorchScript and ONNX, the largest difference from the model in any probability.
        crops_compared: On how many crops.
        left_out: What the bundle's folder holds and its zip does not.
        names_authors: Whether its metadata says whose it is.
    """

    paths: list[Path]
    differences: dict[str, float]
    crops_compared: int
    left_out: list[str]
    names_authors: bool


def export_bundle(
    model: str | Path,
    out: str | Path,
    *,
    name: str | None = None,
    version: str | None = None,
    formats: Collection[str] = tuple(FORMATS),
    check: str | Path | None = None,
    overwrite: bool = False,
) -> Release:
    """Write a trained bundle's files into the folder `out`, as `NAME_vVERSION.zip` and so on.

    Args:
        model: `lidc`, `mass`, `calc`, `ultrasound` or the folder of a trained bundle.
        out: Made if need be.
        name: The bundle's name for a download. By default its folder's.
        version: Such as `1.0.0`. By default that of its metadata.
        formats: Some of `zip`, `torchscript` and `onnx`.
        check: A manifest, on whose first lesions TorchScript and ONNX are compared with the model. By default they are
            compared on generated crops.
        overwrite: Whether to replace files of the same name and version.
    """
    if not formats or set(formats) - FORMATS.keys():
        raise InputError(f"The formats are {','.join(formats)!r}. Use some of {', '.join(FORMATS)}.")
    if check and not _WRITERS.keys() & formats:
        raise InputError("--check compares TorchScript and ONNX, and --formats has neither. Drop one of the two.")
    for package in ("onnxscript", "onnxruntime") if "onnx" in formats else ():
        require_package(package, "export", "Or pass --formats zip,torchscript.")
    loaded = load_model(model, "cpu")
    root = loaded.bundle.root
    training = loaded.bundle.training | {"recipe": without_local_start(loaded.bundle.training["recipe"])}
    metadata = _versioned(loaded.bundle.metadata | {"training": training}, version)
    name = _download_name(name, root)
    stem = f"{name}_v{metadata['version']}"
    paths = {suffix: Path(out, stem + suffix) for kind in FORMATS if kind in formats for suffix in FORMATS[kind]}
    if taken := [path for path in paths.values() if path.exists() and not overwrite]:
        raise InputError(f"{taken[0]} exists. Give another --version or folder, or pass --overwrite true.")
    files = shared_files(root, metadata)
    crop = loaded.preprocessing
    images = real_crops(Path(check), crop, read_task(root)) if check else generated_crops(crop)

    with ExitStack() as stack:
        partial = {suffix: stack.enter_context(replacing(path)) for suffix, path in paths.items()}
        graphs = {kind: partial[FORMATS[kind][0]] for kind in _WRITERS if kind in formats}
        differences = _write_graphs(graphs, loaded, metadata, images) if graphs else {}
        if "zip" in formats:
            write_zip(partial[".zip"], name, files)
            partial[".zip.sha256"].write_bytes(checksum_line(partial[".zip"], f"{stem}.zip"))
    others = left_out(root) if "zip" in formats else []
    return Release(list(paths.values()), differences, len(images), others, metadata.get("authors") != NOT_STATED)


def _download_name(name: str | None, root: Path) -> str:
    name = re.sub(r"[\s.]+", "_", root.resolve().name) if name is None else name
    if not _NAME.fullmatch(name):
        raise InputError(f"The name {name!r} does not suit a download. Pass --name, of up to 80 of A-Z, 0-9, _ and -.")
    return name


def _versioned(metadata: dict[str, Any], version: str | None) -> dict[str, Any]:
    """The zoo requires every version to have its line in the changelog."""
    version = str(metadata.get("version")) if version is None else version
    if not _VERSION.fullmatch(version):
        raise InputError(f"The version is {version!r}. Pass --version with three numbers, such as 1.0.0.")
    changelog = metadata.get("changelog", {})
    return {**metadata, "version": version, "changelog": {version: "Trained weights", **changelog}}


def _write_graphs(paths: dict[str, Path], model: Model, metadata: dict[str, Any], images: Tensor) -> dict[str, float]:
    head: dict[str, Any] = {"baseline": model.baseline, "weights": model.weights, "means": model.means}
    head["answer_weights"] = model.info.answer_weights
    notes = {"metadata.json": json_text(metadata), "diagnosis_head.json": json_text(head)}
    expected, differences = probabilities(model.network, images), {}
    for kind, path in paths.items():
        remedy = f"Leave {kind} out of --formats."
        try:
            graph = _WRITERS[kind](path, model.network, generated_crops(model.preprocessing, 2), notes)
            difference = float((probabilities(graph, images) - expected).abs().max())
        except RuntimeError as error:
            raise InputError(f"This network cannot be exported as {kind} ({first_line(error)}). {remedy}") from error
        if not difference <= TOLERANCE:
            raise InputError(f"As {kind}, this network is off by {difference:.2g} in a probability. {remedy}")
        differences[kind] = difference
    return differences
