import io
from itertools import count, islice

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from cbm_components import MammogramCrop
from cbm_components.data.drawings import SUBJECTS
from cbm_components.data.images import Picture, read_picture
from cbm_components.data.manifest import Lesion
from cbm_components.data.picture_checks import INVERTED
from tests.helpers import refused


def warnings_of(pixels, box=None, specks=0):
    picture = Picture(np.asarray(pixels, dtype=np.float32), pixel_mm=0.05)
    return MammogramCrop(image_size=32, specks=specks).cut(picture, Lesion(None, box=box)).warnings


def breast(seed, shape):
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[-1 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]
    inside = (rows / rng.uniform(0.7, 1)) ** 2 + (columns / rng.uniform(0.4, 1)) ** 2 < 1
    return (inside * (0.5 + gaussian_filter(rng.normal(size=shape), 3)))[:, :: rng.choice([1, -1])]


@pytest.mark.parametrize("shape", [(224, 224), (256, 160), (512, 512)])
@pytest.mark.parametrize("seed", range(4))
def test_a_thumbnail_of_a_whole_breast_needs_a_box(seed, shape):
    with refused("whole mammogram", "--box"):
        warnings_of(breast(seed, shape))
    assert not warnings_of(breast(seed, shape), box=(0, 0, *shape[::-1]))


def test_a_dark_breast_in_bright_air_is_refused():
    with refused("is inverted"):
        warnings_of(1 - breast(0, (600, 400)), box=(100, 200, 300, 400))


@pytest.mark.parametrize(("task", "specks", "least"), [("mass", 0, 0.75), ("calc", 0.5, 0.5)])
def test_most_drawn_negatives_are_flagged_and_hardly_an_original(task, specks, least):
    subject, rng = SUBJECTS[task], np.random.default_rng(0)
    chosen = (subject.choose(rng, bool(number % 2)) for number in count())
    lesions = (concepts for concepts in chosen if not concepts.get("diffusely_scattered"))  # those are whole breasts
    pictures = [subject.draw(rng, concepts).pixels for concepts in islice(lesions, 60)]
    assert np.mean([bool(warnings_of(pixels, specks=specks)) for pixels in pictures]) <= 0.05
    assert np.mean([INVERTED in warnings_of(-pixels, specks=specks) for pixels in pictures]) >= least


@pytest.mark.parametrize(("task", "specks", "least"), [("Mass", 0, 0.9), ("Calc", 0.5, 0.6)])
def test_most_real_negatives_are_flagged(real_data, task, specks, least):
    paths = sorted(real_data.glob(f"cbis-ddsm/crops/{task}-Test*"))[::5]
    crops = [pixels for path in paths if max((pixels := read_picture(path).pixels).shape) < 1000]
    assert not any(warnings_of(pixels, specks=specks) for pixels in crops)
    assert np.mean([INVERTED in warnings_of(-pixels, specks=specks) for pixels in crops]) > least


@pytest.mark.parametrize("side", [100, 200, 700])
@pytest.mark.parametrize("quality", [30, 90])
def test_a_mask_is_refused_even_when_resized_and_compressed(side, quality):
    rows, columns = np.mgrid[:200, :200]
    mask, file = Image.fromarray(255 * (np.hypot(rows - 90, columns - 110) < 40).astype(np.uint8)), io.BytesIO()
    mask.resize((side, side), Image.Resampling.LANCZOS).save(file, "JPEG", quality=quality)
    with refused("like a mask"):
        warnings_of(Image.open(file))


def test_a_coarse_calcification_on_black_is_no_mask():
    rows, columns = np.mgrid[-1:1:128j, -1:1:128j]
    assert not warnings_of(np.sqrt((0.1 - rows**2 - columns**2).clip(0)), specks=0.5)
