"""Time a lesion that is given by a mask or in memory beside one given by a point or box, and time `cbm import`.

python -m benchmarks.marks

The inputs are generated, by the writers that the tests use. Each mask covers its whole image.
"""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import nibabel
import numpy as np
import SimpleITK
from monai.transforms import LoadImage
from PIL import Image

from benchmarks.harness.processes import CBM, run_process
from benchmarks.harness.timing import print_time
from cbm_components import load_model, reuse_freed_memory
from tests import dicoms, masks
from tests.importing import sources

REPEATS = 5
SCANS = ((20, 128, 128), (300, 512, 512))  # slices, rows and columns
PICTURES = ((500, 600), (4000, 3000))  # rows and columns
LESIONS = (1, 100_000)
LESIONS_AN_IMAGE = 10
RADIUS = 8  # of a nodule, in voxels of 1 mm
MASKS = {
    **{f".{suffix}": suffix for suffix in ("nii", "nii.gz", "nrrd", "mha", "seg.nrrd")},
    **{"SEG": "BINARY", "SEG, label map": "LABELMAP", "RTSTRUCT": "RTSTRUCT"},
}


def compare(title: str, forms: Mapping[str, Callable[[], Any]]) -> None:
    """Each form beside the first. They take turns, so that a busy moment slows them all."""
    print(title)
    scores = {name: explain().malignancy for name, explain in forms.items()}  # which also warms each up
    # timeit pauses the garbage collector, whose full pass would fall on the same form in every round.
    rounds = [{name: timeit(explain, number=1) for name, explain in forms.items()} for _ in range(REPEATS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in forms}
    baseline = next(iter(medians.values()))
    for name, seconds in medians.items():
        print_time(f"  {name}", seconds, f"{seconds / baseline:.2f} times as long, malignancy {scores[name]:.4f}")


def time_scan(explain: Callable[..., Any], shape: tuple[int, int, int]) -> None:
    z, y, x = np.ogrid[tuple(slice(-(side // 2), side - side // 2) for side in shape)]
    labels = (x**2 + y**2 + z**2 < RADIUS**2).astype(np.uint8)
    hu = np.random.default_rng(0).integers(-900, -800, shape, np.int16) + np.int16(850) * labels
    affine, lowest = np.eye(4), -100
    affine[2, 3] = lowest
    at = (shape[2] // 2, shape[1] // 2, lowest + shape[0] // 2)
    series = dicoms.save_series(Path("series"), hu, range(lowest, lowest + shape[0]))
    headers = masks.headers_of(series)
    files = {name: masks.save_as(kind, Path(), labels, affine, headers) for name, kind in MASKS.items()}
    files[".nrrd, 16 bits"] = masks.save_array(Path("wide.nrrd"), labels.astype(np.int16), affine)

    size, plain = "{} slices of {} by {}".format(*shape), masks.save_array(Path("scan.nii"), hu, affine)
    # A point costs least in a file that is not compressed, so that is where a mask weighs most.
    for kind, scan in (("DICOM", series), (".nii", plain)):
        by_mask = {name: partial(explain, scan, mask=file) for name, file in files.items()}
        compare(f"Masks of {size}, on {kind}", {"point": partial(explain, scan, at=at), **by_mask})

    nifti = nibabel.Nifti1Image(hu.T, np.diag([-1, -1, 1, 1]) @ affine)
    held = {"file": plain, "nibabel": nifti, "SimpleITK": SimpleITK.ReadImage(plain), "MetaTensor": LoadImage()(plain)}
    forms = {name: partial(explain, image, at=at) for name, image in held.items()}
    compare(f"In memory, {size}", {**forms, "array": partial(explain, hu.T, affine=nifti.affine, at=at)})


def time_picture(explain: Callable[..., Any], shape: tuple[int, int]) -> None:
    inside = np.zeros(shape, np.uint8)
    inside[100:260, 100:260] = 255
    pixels = np.random.default_rng(0).integers(60, 90, shape, np.uint8) + inside // 4
    picture = Image.fromarray(pixels)
    picture.save("picture.png")
    Image.fromarray(inside).save("grey.png")
    Image.fromarray(np.dstack([inside] * 4)).save("RGBA.png")
    Image.fromarray(np.dstack([inside, 0 * inside, 0 * inside])).save("red.png")
    boxed = partial(explain, box=explain("picture.png", mask="grey.png").lesion.box)
    forms = {
        "box": partial(boxed, "picture.png"),
        **{f"mask, {kind}": partial(explain, "picture.png", mask=f"{kind}.png") for kind in ("grey", "RGBA", "red")},
        "PIL image": partial(boxed, picture),
        "array": partial(boxed, pixels),
    }
    compare("A PNG of {} by {}".format(*shape), forms)


def time_import(count: int) -> None:
    """As a fresh process, from start to end. It opens no image, so those are empty files."""
    points = np.random.default_rng(0).uniform(-200, 200, (count, 3)).tolist()
    names = [f"1.2.{index // LESIONS_AN_IMAGE}" for index in range(count)]
    detections: dict[str, list[list[float]]] = {name: [] for name in names}
    for name, point in zip(names, points, strict=True):
        detections[name].append([*point, 0.5])
    for folder, suffix in (("scans", "mha"), ("pictures", "dicom")):
        Path(folder).mkdir()
        for name in detections:
            Path(folder, f"{name}.{suffix}").touch()
    nodules = [(name, *point) for name, point in zip(names, points, strict=True)]
    inputs = {
        ".mrk.json": (sources.write_markups(f"{names[0]}.mrk.json", points), "scans"),
        "detections": (sources.write_detections("found.json", detections), "scans"),
        "LUNA16": (sources.write_luna16("luna16.csv", nodules), "scans"),
        "VinDr-Mammo": (sources.write_vindr("vindr.csv", [(name, ["Mass"]) for name in names]), "pictures"),
    }
    print("cbm import")
    for name, (file, images) in inputs.items():
        run = run_process([*CBM, "import", file, "--images", images, "--output", "manifest.csv", "--overwrite=true"])
        print_time(f"  {name}", run.seconds, run.printed.splitlines()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ct", default="lidc", help="a trained CT bundle")
    parser.add_argument("--picture", default="mass", help="a trained bundle for pictures")
    options = parser.parse_args()
    reuse_freed_memory()
    nodules, masses = (load_model(bundle, "cpu") for bundle in (options.ct, options.picture))
    for measure in (
        *(partial(time_scan, nodules.explain, shape) for shape in SCANS),
        *(partial(time_picture, masses.explain, shape) for shape in PICTURES),
        *(partial(time_import, count) for count in LESIONS),
    ):
        with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
            measure()


if __name__ == "__main__":
    main()
