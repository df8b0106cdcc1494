"""Generated pictures and scans that are not marked as phantoms, and tasks that train on them."""

import numpy as np
from nibabel.affines import from_matvec
from PIL import Image

from cbm_components.bundle.metadata import METADATA
from cbm_components.bundle.templates import template_configs, template_source
from cbm_components.files import json_text, write_text
from tests.helpers import BUNDLES, read_json, save_nifti, write_rows

BOX = (8, 8, 40, 40)
CENTER = (-25.5, -22.5, 8)  # in LPS, of the lesion in `scan`
SCAN_AFFINE = from_matvec(np.diag([1.5, 1.5, 2]), [1.5, -1.5, 0])
# Neither changes a pixel's brightness, whose weights are 0.299, 0.587 and 0.114.
RED, GREEN = np.array([0.587, -0.299, 0]), np.array([-0.587, 0.299, 0])


def picture(seed=0, tint=RED, radius=9):
    """A disk in grain, as 8-bit RGB. With no tint it is grey."""
    disk = np.hypot(*np.mgrid[-24:24, -24:24]) < radius
    grey = 110 + 50 * disk + np.random.default_rng(seed).normal(0, 8, disk.shape)
    return (grey[..., None] + 60 * disk[..., None] * (0 if tint is None else tint) * np.ones(3)).round().astype("u1")


def scan(seed=0, contrast=300, radius=7):
    """A ball in tissue, with empty background on one side. Its axes are those of `SCAN_AFFINE`."""
    x, y, z = np.mgrid[-16:17, -16:17, -4:13]
    ball = np.sqrt((1.5 * x) ** 2 + (1.5 * y) ** 2 + (2 * z) ** 2) < radius
    return ((500 + contrast * ball + np.random.default_rng(seed).normal(0, 20, ball.shape)) * (x > -13)).astype("i2")


def write_cohort(folder, kind, count=60):
    """`marked` is a lesion's tint in color, and else its size. It decides the diagnosis."""
    folder.mkdir()
    rows = []
    for index in range(count):
        marked, name = index % 2, f"case{index}"
        if kind == "volume":
            image = save_nifti(folder / f"{name}.nii", scan(index, radius=5 + 5 * marked), SCAN_AFFINE)
            place = dict(zip("xyz", CENTER, strict=True))
        else:
            pixels = picture(index, (GREEN, RED)[marked]) if kind == "color" else picture(index, None, 6 + 6 * marked)
            Image.fromarray(pixels).save(image := folder / f"{name}.png")
            place = dict(zip(("x0", "y0", "x1", "y1"), BOX, strict=True))
        names = {"case_id": name, "patient_id": name, "split": "test" if index < 16 else "train", "image": image.name}
        rows.append({**names, **place, "malignant": marked, "marked": marked})
    write_rows(folder / "manifest.csv", rows)
    return folder


def write_task(folder, kind):
    for name, config in template_configs(kind).items():
        write_text(folder / "configs" / name, json_text(config | ({"concepts": ["marked"]} if "run" in config else {})))
    source = BUNDLES / template_source(kind)
    write_text(folder / "configs" / "logging.conf", (source / "configs" / "logging.conf").read_text())
    write_text(folder / METADATA, json_text({**read_json(source / METADATA), "training": None}))
    return folder
