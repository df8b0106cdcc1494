"""Time a CT series' way to an explanation, beside MONAI's LoadImage, Spacing and crop before the same network.

.venv/bin/python scripts/benchmark_prediction.py runs/lidc LIDC-IDRI-0001.zip --at=56.2,86.2,-115

Every measurement is a fresh process. MONAI reads no zip, so it is given the series already unpacked.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPEATS = 3
ROWS = 200
SCALE = 10


def with_monai(bundle: str, folder: str, at: list[float]) -> Callable[[], float]:
    import numpy as np
    import torch
    from monai.transforms import LoadImage, ScaleIntensityRange, Spacing, SpatialCrop

    from cbm_components import load_model

    model: Any = load_model(bundle, "cpu")
    crop = model.preprocessing
    side, step = crop.image_size, crop.crop_mm / crop.image_size
    depth = side if crop.spatial_dims == 3 else 1

    @torch.inference_mode()
    def explain() -> float:
        scan: Any = LoadImage(reader="PydicomReader", ensure_channel_first=True)(folder)
        # A single-slice model needs no resampling between slices, so MONAI is spared it.
        scan = Spacing((step, step, step if depth > 1 else -1))(scan)
        index = np.linalg.solve(scan.affine, [-at[0], -at[1], at[2], 1])[:3].round().astype(int).tolist()
        block = SpatialCrop(roi_center=index, roi_size=(side, side, depth))(scan)
        scaled: Any = ScaleIntensityRange(crop.lowest_hu, crop.highest_hu, 0, 1, clip=True)(block)
        image = scaled.as_tensor().permute(0, 3, 2, 1).reshape(1, 1, *[side] * crop.spatial_dims)
        return float(model.network(image)[0, -1].sigmoid())

    return explain


def with_cbm(bundle: str, image: str, at: list[float]) -> Callable[[], float]:
    from cbm_components import load_model

    model = load_model(bundle, "cpu")
    return lambda: model.explain(image, at=at).malignancy


def run_child(pipeline: str, bundle: str, image: str, at: str) -> None:
    explain = {"monai": with_monai, "cbm": with_cbm}[pipeline](bundle, image, json.loads(f"[{at}]"))
    start = time.perf_counter()
    malignancy = explain()
    print(json.dumps({"malignancy": malignancy, "call": time.perf_counter() - start}))


def measure(label: str, *command: object, repeats: int = REPEATS) -> dict[str, float]:
    """Print and return the medians of a command's time and peak memory, and of the numbers that it prints."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        printed = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"This failed: {' '.join(map(str, command))}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append({**json.loads(printed or "{}"), "process": time.perf_counter() - start, "megabytes": megabytes})
    keys = [key for key in ("call", "process", "megabytes", "malignancy") if key in runs[0]]
    medians = {key: statistics.median(run[key] for run in runs) for key in keys}
    print(f"{label:<44}", "  ".join(f"{key} {value:.4g}" for key, value in medians.items()), flush=True)
    return medians


def write_longer(series: Path, out: Path) -> None:
    """The series `SCALE` times, end to end."""
    import pydicom

    out.mkdir()
    paths = sorted(series.iterdir())
    heights = [float(pydicom.dcmread(path, stop_before_pixels=True).ImagePositionPatient[2]) for path in paths]
    length = (max(heights) - min(heights)) * len(paths) / (len(paths) - 1)
    for path, height in zip(paths, heights, strict=True):
        image = pydicom.dcmread(path)
        for copy in range(SCALE):
            image.ImagePositionPatient[2] = round(height - copy * length, 4)
            image.SOPInstanceUID = pydicom.uid.generate_uid()
            image.InstanceNumber += len(paths) * bool(copy)
            image.save_as(out / f"{copy}-{path.name}")


def compare(bundle: str, archive: Path, at: str, work: Path) -> None:
    series, longer = work / "series", work / "longer"
    series.mkdir()
    with zipfile.ZipFile(archive) as packed:
        for index, name in enumerate(name for name in packed.namelist() if name.endswith(".dcm")):
            (series / f"{index}.dcm").write_bytes(packed.read(name))
    write_longer(series, longer)
    child = [sys.executable, __file__, bundle, f"--at={at}", "--child"]
    cbm = [shutil.which("cbm", path=Path(sys.executable).parent), "predict", bundle, "--device=cpu"]

    theirs = measure("MONAI", *child, "monai", series)
    api = measure("Python API", *child, "cbm", series)
    command = measure("cbm predict", *cbm, series, f"--at={at}", "--json")
    call, process = theirs["call"] / api["call"], theirs["process"] / command["process"]
    memory = command["megabytes"] / theirs["megabytes"]
    print(f"  The call is {call:.1f} times as fast, and the process {process:.1f}, in {memory:.2f} of the memory.")
    # MONAI's memory grows with the scan, to some 30 GB here, so it is left out.
    measure(f"Python API, {SCALE} times the slices", *child, "cbm", longer)
    measure(f"cbm predict, {SCALE} times the slices", *cbm, longer, f"--at={at}", "--json")
    measure("Python API, zip", *child, "cbm", archive)
    measure("cbm predict, zip, --report", *cbm, archive, f"--at={at}", "--json", "--report", work / "page.html")

    for count in (ROWS, SCALE * ROWS):
        (work / "manifest.csv").write_text(
            "case_id,image,x,y,z\n" + "".join(f"{n},series,{at}\n" for n in range(count))
        )
        measure(f"cbm predict, {count} rows", *cbm, work / "manifest.csv", "--output", work / "out.csv", repeats=1)
        runner = [sys.executable, "-m", "monai.bundle", "run", "inference", "--device=cpu", "--overwrite=true"]
        folders = [f"--config_file={bundle}/configs/inference.json", f"--dataset_dir={work}", f"--output_dir={work}"]
        measure(f"inference.json, {count} rows", *runner, *folders, repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="a trained CT bundle")
    parser.add_argument("archive", help="a zip of one axial series, in files named .dcm")
    parser.add_argument("--at", required=True, metavar="X,Y,Z", help="a nodule's center")
    parser.add_argument("--child", choices=("monai", "cbm"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        run_child(options.child, options.bundle, options.archive, options.at)
        return
    with tempfile.TemporaryDirectory() as work:
        compare(options.bundle, Path(options.archive), options.at, Path(work))


if __name__ == "__main__":
    main()
