"""The network's input, as `Model.crop` returns it and `Model.explain` takes it back."""

from typing import Any, Self

import numpy as np

from cbm_components.data.images.image import finite
from cbm_components.data.images.in_memory import as_numpy, is_array
from cbm_components.data.modalities import Crop, Modality
from cbm_components.data.modalities.display import Views, crop_picture, picture_uri
from cbm_components.errors import InputError

_UNCHECKED = "The array was taken as a ready crop, so the image that it came from was not checked."


class ReadyCrop(np.ndarray):
    """An array whose class tells it from a raw picture of the same shape, which would be preprocessed again.

    Attributes:
        preprocessing: What made it.
        findings: The other fields of its `Crop`, such as the warnings.
    """

    preprocessing: Modality | None
    findings: tuple[Any, ...]

    @classmethod
    def of(cls, crop: Crop, preprocessing: Modality) -> Self:
        ready = crop.pixels.view(cls)
        ready.preprocessing, ready.findings = preprocessing, crop[1:]
        return ready

    def __array_finalize__(self, source: Any) -> None:
        self.preprocessing, self.findings = getattr(source, "preprocessing", None), getattr(source, "findings", ())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """So that its mean is a number, as for any array."""
        return array[()] if return_scalar else super().__array_wrap__(array, context, return_scalar)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """NumPy would pickle the class without its attributes."""
        if self.preprocessing is None:
            return np.asarray(self).__reduce_ex__(protocol)
        return self.of, (Crop(np.asarray(self), *self.findings), self.preprocessing)


def checked_crop(array: Any, preprocessing: Modality) -> Crop:
    """A copy of a ready crop, or a refusal that ends a sentence which begins with its name."""
    made_by = array.preprocessing if isinstance(array, ReadyCrop) else None
    shape = (preprocessing.channels, *preprocessing.shape)
    if made_by not in (None, preprocessing):
        raise InputError(f"was made by {made_by}, and this model takes {preprocessing}. Use this model's own crop.")
    if not is_array(array) or tuple(array.shape) not in (shape, shape[1:] if preprocessing.channels == 1 else shape):
        found = f"has the shape {tuple(array.shape)}" if is_array(array) else "is no array"
        raise InputError(f"{found}, and this model's crops are arrays of shape {shape}. Give what model.crop returns.")
    pixels = finite(as_numpy(array)).reshape(shape).copy()
    if pixels.min() < 0 or pixels.max() > 1:
        raise InputError(
            f"has values from {pixels.min():g} to {pixels.max():g}, and a crop's lie from 0 to 1. Give what model.crop "
            "returns."
        )
    return Crop(pixels, *array.findings) if made_by else Crop(pixels, is_phantom=False, notes=(_UNCHECKED,))


def crop_views(pixels: np.ndarray) -> Views:
    shown = "The middle slice of the crop" if pixels.ndim == 4 else "The crop"
    return Views(picture_uri(crop_picture(pixels)), f"{shown} that the model was given.")
