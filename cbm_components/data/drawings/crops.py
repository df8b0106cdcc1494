"""Drawings as a model's crops, each with where its concepts lie."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cbm_components.data.drawings import SUBJECTS
from cbm_components.data.drawings.base import Drawing, is_malignant
from cbm_components.data.images import Picture
from cbm_components.data.images.in_memory import HeldImage
from cbm_components.data.location import Location
from cbm_components.data.modalities import Modality

FIRST_HELD_OUT = 3000  # nothing in the package has learned from the drawings from this index on


class DrawnCrops(NamedTuple):
    """Crops of shape (drawings, 1, side, side), and masks of shape (drawings, concepts + 1, side, side).

    The last mask is the lesion's outline. The mask of a concept that is absent, or outside the crop, is empty.
    """

    images: Tensor
    places: Tensor


def drawn_crops(subject: str, concepts: Sequence[str], preprocessing: Modality, indices: Iterable[int]) -> DrawnCrops:
    """The drawings are those of the built-in cohort's rows with these indices."""
    images, places = [], []
    for index in indices:
        rng = np.random.default_rng(index)
        drawing = SUBJECTS[subject].draw(rng, SUBJECTS[subject].choose(rng, is_malignant(index)))
        image, location = _as_lesion(subject, drawing)
        images.append(preprocessing.cut(image, location).pixels)
        plane = preprocessing.review_plane(image, location)
        x, y, *sides = np.asarray(plane.crop)
        reach = np.array([sides[0], sides[-1]]) / 2
        step, corner = plane.placement[0], plane.placement[4:]
        box = (np.array([-reach, reach]) + np.subtract([x, y], corner)).ravel() / step
        masks = [*map(drawing.places.get, concepts), drawing.outline]
        places.append([_cut(mask, box, preprocessing.image_size) for mask in masks])
    return DrawnCrops(torch.from_numpy(np.array(images)), torch.from_numpy(np.array(places)))


def _as_lesion(subject: str, drawing: Drawing) -> tuple[object, Location]:
    if subject == "lidc":
        return HeldImage(drawing.pixels[None], None, [drawing.pixel_mm] * 3).as_volume(), Location(Path())
    picture = Picture((255 * drawing.pixels).round().astype(np.float32), is_phantom=True)
    rows, columns = np.nonzero(drawing.outline if subject == "ultrasound" else np.ones_like(drawing.outline))
    box = int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1
    return picture, Location(Path(), box=box, pixel_mm=drawing.pixel_mm if subject == "calc" else None)


def _cut(mask: np.ndarray | None, box: np.ndarray, side: int) -> np.ndarray:
    """Every pixel of the crop that the mask touches, so that a speck outlasts shrinking."""
    if mask is None:
        return np.zeros((side, side), dtype=bool)
    around = np.r_[np.floor(box[:2]), np.ceil(box[2:])].astype(int)
    padded = Image.fromarray(mask.astype(np.float32)).crop(tuple(around.tolist()))
    return np.asarray(padded.resize((side, side), Image.Resampling.BOX, tuple(box - np.tile(around[:2], 2)))) > 0
