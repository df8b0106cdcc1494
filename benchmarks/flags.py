"""Count how often a model flags real lesions, and things that are not its lesions.

python -m benchmarks.flags lidc data/lidc --whole LIDC-IDRI-0001.zip 56.2,86.2,-115
python -m benchmarks.flags mass data/mass --other data/calc --whole MG1_J2KI.dcm 650,1400,1400,2300
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import binary_fill_holes, maximum_filter, minimum_filter, uniform_filter

from benchmarks.harness.tasks import task_parser
from cbm_components import BadRow, MammogramCrop, Model, load_cohort, load_model, reuse_freed_memory
from cbm_components.data.boxes import TIGHT, locate_box, resized_box
from cbm_components.data.images import Picture, Volume
from cbm_components.data.manifest import Lesion, read_manifest
from cbm_components.data.picture_checks import INVERTED
from cbm_components.data.reading import LesionReader, read_rows

POINTS = 200
CLEAR_MM = 25
BOX_PIXELS = (200, 500)


def random_points(volume: Volume, lesion: Lesion) -> Iterator[tuple[str, list[Lesion]]]:
    """Points by tissue, which is told from the Hounsfield values of every other pixel."""
    hu, rng = volume.voxels(np.s_[::2, ::2, :]), np.random.default_rng(1)
    mean, body = uniform_filter(hu, (3, 3, 1)), binary_fill_holes(hu > -400, axes=(0, 1))
    lung = body & (hu < -500)
    thick = maximum_filter(minimum_filter(~lung, (11, 11, 1)), (13, 13, 1))
    tissues = {
        "vessels in the lung": body & (hu > -300) & ~thick & (uniform_filter(lung * 1.0, (15, 15, 1)) > 0.5),
        "air outside the body": ~body & (mean < -950),
        "lung": body & (mean < -750),
        "fat": body & (np.abs(mean + 100) < 30),
        "soft tissue": body & (np.abs(mean - 40) < 40),
        "bone": body & (mean > 250),
    }
    for name, mask in tissues.items():
        indices = rng.choice(np.argwhere(mask), 2 * POINTS) if mask.any() else np.empty((0, 3))
        points = (volume.to_patient(index * [2, 2, 1]) for index in indices)
        clear = [point for point in points if np.linalg.norm(point - lesion.center) > CLEAR_MM]
        yield name, [replace(lesion, center=tuple(point)) for point in clear[:POINTS]]


def random_boxes(picture: Picture, lesion: Lesion) -> Iterator[tuple[str, list[Lesion]]]:
    """Squares that lie wholly on the breast, and clear of its lesion."""
    pixels, rng, boxes = picture.pixels, np.random.default_rng(1), []
    is_free = pixels > np.quantile(pixels[::8, ::8], [0.05, 0.95]) @ [0.7, 0.3]
    left, top, right, bottom = locate_box(picture, lesion.box)
    is_free[top:bottom, left:right] = False
    for side in rng.integers(*BOX_PIXELS, 20 * POINTS):
        y, x = rng.integers(np.subtract(pixels.shape, side))
        if is_free[y : y + side, x : x + side].all():
            boxes.append(replace(lesion, box=(x, y, x + side, y + side)))
    yield "normal breast", boxes[:POINTS]


def count(model: Model, name: str, lesions: Sequence[Lesion], image: Any = None) -> None:
    """An `image` is that of all the lesions, already open."""
    reader = LesionReader(model.preprocessing)
    if image:
        reader.open = lambda *path: image  # type: ignore[assignment]
    if results := list(model.explain_rows(lesions, reader=reader)):
        refused = sum(isinstance(result, BadRow) for result in results)
        flagged = sum(not isinstance(result, BadRow) and bool(result.warnings) for result in results)
        print(f"{name:<22} {flagged / len(results):6.1%} of {len(results)} flagged, {refused} refused")


def count_in_whole_image(model: Model, path: Path, position: str, pixel_mm: float | None) -> None:
    image, numbers = model.preprocessing.open(path), tuple(map(float, position.split(",")))
    if isinstance(image, Volume):
        image = replace(image.holding(np.zeros(3, dtype=int), np.array(image.shape)), frames=())
        places = random_points(image, lesion := Lesion(path, numbers))
    else:
        places = random_boxes(image, lesion := Lesion(path, box=numbers, pixel_mm=pixel_mm))
    for name, lesions in (("its own lesion", [lesion]), *places):
        count(model, name, lesions, image)


def tightened(crop: MammogramCrop, lesion: Lesion) -> Lesion:
    return replace(lesion, box=resized_box(locate_box(crop.open(lesion.image, lesion.series_uid), lesion.box), TIGHT))


def count_negatives(crop: MammogramCrop, lesions: Sequence[Lesion]) -> None:
    """Those that are flagged as inverted, or refused, without the network."""

    def is_caught(lesion: Lesion) -> bool:
        picture = crop.open(lesion.image, lesion.series_uid)
        return INVERTED in crop.cut(replace(picture, pixels=-picture.pixels), lesion).warnings

    caught = [bool(result) for result in read_rows(is_caught, lesions)]
    print(f"{'their negatives':<22} {np.mean(caught):6.1%} of {len(caught)} flagged as inverted, or refused")


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--other", type=Path, help="a manifest of the other task, whose test rows are used")
    parser.add_argument(
        "--whole",
        nargs=2,
        metavar=("IMAGE", "LESION"),
        help="an evenly spaced, axial chest CT or a mammogram, and the point or box of its one lesion",
    )
    parser.add_argument("--pixel_mm", type=float, help="for the images of --other and --whole, if the model needs one")
    options = parser.parse_args()
    reuse_freed_memory()
    model = load_model(options.task)
    crop, lesions = model.preprocessing, read_manifest(options.dataset_dir, ())
    chosen = [lesion for lesion in lesions if lesion.split == "test"]
    if options.split == "validation":
        cohort = load_cohort(dataset_dir=options.dataset_dir, concepts=model.concepts, preprocessing=crop)
        patients = model.bundle.select(cohort, "validation").patients
        chosen = [lesion for lesion in lesions if lesion.patient_id in patients]
    if not chosen:
        parser.error("The manifest has no test rows. Mark some in its split column.")
    count(model, f"{options.split} lesions", chosen)
    if isinstance(crop, MammogramCrop):
        count_negatives(crop, chosen)
        count(model, "in too tight a box", [tightened(crop, lesion) for lesion in chosen if not crop.specks])
    if options.other:
        trained = {lesion.patient_id for lesion in lesions if lesion.split != "test"}
        others = read_manifest(options.other, (), pixel_mm=options.pixel_mm)
        count(
            model, "the other task's", [one for one in others if one.split == "test" and one.patient_id not in trained]
        )
    if options.whole:
        count_in_whole_image(model, Path(options.whole[0]), options.whole[1], options.pixel_mm)


if __name__ == "__main__":
    main()
