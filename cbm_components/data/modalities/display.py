"""What a reader is shown: the report's pictures, as data URIs, and the review page's planes."""

import base64
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from cbm_components.data.images.image import by_channel

VIEW_SIDE = 384
_MARK = (255, 196, 0)
_LEVELS = 65_535


@dataclass(frozen=True)
class Views:
    """The lesion, and where it lies. The network's crop takes `crop_share` of the close-up's side.

    Attributes:
        file_pixels: How many of a picture's own pixels lie along the close-up's side. A scan's are always enlarged.
    """

    close_up: str
    caption: str
    locator: str | None = None
    crop_share: float = 1
    file_pixels: int | None = None


@dataclass(frozen=True)
class Plane:
    """Values of shape (rows, columns), or (rows, columns, 3) in color, placed in a scan's LPS mm or a file's pixels.

    Attributes:
        placement: From a pixel's column and row to the world's x and y, in the order of a canvas transform.
        crop: The center and side of the square that the model sees, and its height if it is stretched.
        window: The level and width to start with.
        stack: For a scan, this slice's `index` from the feet, the `lesion`'s, their `count`, and its `z` at
            the lesion. Its `height` at any x and y is the product of these three numbers with (x, y, 1).
        unit: That of the values, if they mean the same in every image.
        unit_mm: The millimeters that a step of 1 in the world's x, and in its y, measures, if that is known.
    """

    pixels: np.ndarray
    placement: list[float]
    crop: list[float] | None
    window: dict[str, Any]
    stack: dict[str, Any] | None = None
    unit: str = ""
    unit_mm: list[float] | None = None

    def part(self, region: tuple[int, ...], shrink: int = 1) -> "Plane":
        """The pixels in a left, top, right and bottom, with each square of `shrink` by `shrink` averaged."""
        left, top, right, bottom = region
        pixels, steps = self.pixels[top:bottom, left:right], np.reshape(self.placement, (3, 2))
        placement = [*(shrink * steps[:2]).flat, *([left, top, 1] @ steps)]
        small = by_channel(pixels, lambda image: image.reduce(shrink)) if shrink > 1 else pixels
        return replace(self, pixels=small, placement=list(map(float, placement)))

    def packed(self) -> tuple[dict[str, Any], bytes]:
        """A description, and a 16-bit level for each pixel or each of its colors: `lowest` + `step` x level."""
        lowest, step = float(self.pixels.min()), float(np.ptp(self.pixels)) / _LEVELS or 1
        rows, columns = self.pixels.shape[:2]
        geometry = {name: value for name, value in vars(self).items() if name != "pixels"}
        levels = ((self.pixels - lowest) / step).round().clip(0, _LEVELS).astype("<u2")
        return {**geometry, "rows": rows, "columns": columns, "lowest": lowest, "step": step}, levels.tobytes()


def _bytes(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * pixels).round().astype(np.uint8))


def crop_picture(crop: np.ndarray) -> np.ndarray:
    """A crop of shape (channels, *spatial), or its middle slice, as (rows, columns) or (rows, columns, 3)."""
    plane = crop[:, crop.shape[1] // 2] if crop.ndim == 4 else crop
    return np.moveaxis(plane, 0, -1) if len(plane) == 3 else plane[0]


def picture_uri(pixels: np.ndarray, form: str = "PNG") -> str:
    return data_uri(_bytes(pixels), form)


def marked_uri(pixels: np.ndarray, box: tuple[float, float, float, float]) -> str:
    colored = _bytes(pixels).convert("RGB")
    ImageDraw.Draw(colored).rectangle(box, outline=_MARK, width=4)
    return data_uri(colored, "JPEG")


def data_uri(image: Image.Image, form: str) -> str:
    content = io.BytesIO()
    image.save(content, form, quality=92)
    return f"data:image/{form.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
