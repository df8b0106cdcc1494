"""Images that a program holds: arrays, tensors, and the images of Pillow, nibabel, SimpleITK and MONAI.

Each becomes what its file would, and so meets the same checks. A scan is read through a view, and never copied.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import nibabel
import numpy as np
from numpy.typing import ArrayLike

from cbm_components.data.images import nifti, plain_pictures
from cbm_components.data.images.arrays import StoredArray, affine_of, grey_shape, planes_of
from cbm_components.data.images.image import Picture, Volume, Voxels, decoding, require_size
from cbm_components.data.images.metaimage import itk_affine
from cbm_components.errors import InputError

_ReadGrey = Callable[[StoredArray], Picture]

_MOST_CHANNELS = 4
_SQUARE = 0.01
_FROM_SPACING = "The array was read as axial slices, with its axes in the order of slices, rows and columns."
_GIVE_GEOMETRY = (
    "Give affine=, from its indices to RAS millimeters as in nibabel, or for a cut around the lesion spacing=, in "
    "millimeters for each of its (slices, rows, columns)."
)
_TO_LPS = {"RAS": nifti.SWAP_RAS_AND_LPS, "right-anterior-superior": nifti.SWAP_RAS_AND_LPS, "LPS": np.eye(4)}
_NIFTI_GEOMETRY = (
    *("xyzt_units", "pixdim", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MODES_WITHOUT_LIGHT = ("P", "PA", "CMYK")  # Pillow's, whose samples MONAI passes on as they are


def is_from(value: object, module: str, name: str) -> bool:
    """Whether `value` is of that class. If its library is not imported, it cannot be, so nothing is imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_from(value, "torch", "Tensor")


def as_numpy(array: Any) -> np.ndarray:
    """An array, or a tensor on any device."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    return (array.float() if array.is_floating_point() else array).numpy(force=True)  # NumPy has no bfloat16


@dataclass(frozen=True, eq=False)
class HeldImage:
    """An image in memory. Its refusals end a sentence that begins with its name.

    Attributes:
        affine: For an array: from its indices to RAS millimeters, as in NIfTI.
        spacing: For an array of (slices, rows, columns) or (rows, columns): millimeters along each of those axes.
    """

    image: Any
    affine: ArrayLike | None = None
    spacing: ArrayLike | None = None

    def as_volume(self) -> Volume:
        if stored := self._placed():
            return stored.as_volume()
        if is_array(self.image):
            raise InputError(f"has no geometry, so the lesion's size is unknown. {_GIVE_GEOMETRY}")
        raise InputError("is a picture, which has no Hounsfield units or geometry. Give the CT scan itself.")

    def as_picture(self) -> Picture:
        """As a mammogram."""
        return self._picture(StoredArray.as_picture)

    def as_any_picture(self) -> Picture:
        return self._picture(StoredArray.as_any_picture)

    def _picture(self, read_grey: _ReadGrey) -> Picture:
        if stored := self._placed():
            picture = read_grey(stored)
            return picture if self.spacing is None else replace(picture, affine=None)  # a spacing gives no place
        if is_from(self.image, "PIL.Image", "Image"):
            return _from_pillow(self.image)
        if is_from(self.image, "SimpleITK", "Image"):
            return _from_samples(sys.modules["SimpleITK"].GetArrayViewFromImage(self.image), read_grey)
        if _is_monai_image(self.image):
            return _from_samples(_monai_samples(self.image), read_grey)
        return _from_samples(_channels_last(_plain(self.image)), read_grey)

    def _placed(self) -> StoredArray | None:
        """None for a picture with no geometry."""
        image = self.image
        if self.affine is not None or self.spacing is not None:
            if self.affine is not None and self.spacing is not None:
                raise InputError("is given both an affine and a spacing. Give the affine alone, which holds both.")
            if not is_array(image) or _is_monai_image(image):
                raise InputError(
                    "is no bare array, so it takes no affine= or spacing=. Leave it out, or give the array."
                )
            array = _plain(image)
            if self.affine is None:
                return _with_spacing(array, self.spacing)
            return _stored(array, nifti.SWAP_RAS_AND_LPS @ _checked_affine(self.affine))
        if is_from(image, "nibabel", "Nifti1Pair"):
            # A new image has a header of its own, which is brought up to date with the affine, as on saving.
            return nifti.array_of(type(image)(image.dataobj, image.affine, image.header))
        if is_from(image, "SimpleITK", "Image"):
            return _from_itk(image)
        if _is_monai_image(image):
            return _from_monai(image)
        if is_array(image) or is_from(image, "PIL.Image", "Image"):
            return None
        raise InputError(
            "is no image that can be read. Give a path, a NumPy array, a tensor, a MetaTensor, or an image of Pillow, "
            "SimpleITK or nibabel (NIfTI)."
        )


def _plain(array: Any) -> Any:
    """Without a subclass's own ways of indexing."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    return array.as_subclass(sys.modules["torch"].Tensor)


def _dtype(array: Any) -> np.dtype:
    return as_numpy(array[None][:0]).dtype


def _stored(array: Any, affine: np.ndarray) -> StoredArray:
    shape = grey_shape(array.shape, _dtype(array))
    view = array.reshape(shape)  # only axes of length 1 come or go
    return _stored_voxels(lambda window: as_numpy(view[window]), shape, affine)


def _stored_voxels(voxels: Voxels, shape: tuple[int, ...], affine: np.ndarray) -> StoredArray:
    return StoredArray(shape, voxels, partial(planes_of, voxels, shape), affine, np.linalg.norm(affine[:3, :3], axis=0))


def _numbers(values: Any) -> np.ndarray:
    """Empty, if they are no numbers."""
    try:
        return np.array(values.tolist() if is_array(values) else values, dtype=float)
    except (TypeError, ValueError):
        return np.empty(0)


def _checked_affine(given: Any) -> np.ndarray:
    affine = _numbers(given)
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or not np.allclose(affine[3], (0, 0, 0, 1)):
        raise InputError(
            f"has the affine {affine.tolist() or given!r:.200}. Give 4 by 4 numbers with the last row 0, 0, 0, 1, from "
            "its indices to RAS millimeters."
        )
    return affine


def _with_spacing(array: Any, given: Any) -> StoredArray:
    spacing = _numbers(given)
    if array.ndim not in (2, 3) or spacing.shape != (array.ndim,) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(
            f"has the shape {tuple(array.shape)} and the spacing {given!r:.100}. Give (slices, rows, columns) or "
            "(rows, columns), with a positive number of millimeters for each axis."
        )
    if not np.isclose(spacing[-2], spacing[-1], rtol=_SQUARE):
        raise InputError(
            f"has rows {spacing[-2]:g} mm and columns {spacing[-1]:g} mm apart, so its axes may be in another order. "
            "Give the array and its spacing as (slices, rows, columns), or give affine=."
        )
    columns_first, steps = array.swapaxes(0, -1), spacing[::-1]
    # Centered, since 1 mm voxels that start at the origin are taken for a converter's default.
    origin = -steps * (np.array(columns_first.shape) - 1) / 2
    stored = _stored(columns_first, affine_of(np.diag(steps), origin))
    return replace(stored, notes=(_FROM_SPACING,) * (array.ndim == 3))


def _channels_last(array: Any) -> Any:
    """A bare picture has its channels last, as in NumPy, or first, as in torchvision."""
    is_first = array.ndim == 3 and array.shape[0] <= _MOST_CHANNELS < array.shape[2]
    return array.swapaxes(0, 1).swapaxes(1, 2) if is_first else array


def _from_samples(samples: Any, read_grey: _ReadGrey) -> Picture:
    """From (rows, columns) or (rows, columns, channels)."""
    if samples.ndim not in (2, 3) or (samples.ndim == 3 and not 1 <= samples.shape[2] <= _MOST_CHANNELS):
        raise InputError(
            f"has the shape {tuple(samples.shape)}, which is not one picture. Give its rows and columns, or if it is "
            "CT, use lidc."
        )
    if samples.ndim == 2 or samples.shape[2] < 3:
        grey = samples if samples.ndim == 2 else samples[..., 0]
        return read_grey(replace(_stored(grey.swapaxes(0, 1), np.eye(4)), states_spacing=False))
    require_size(grey_shape(samples.shape[:2], _dtype(samples)))
    return plain_pictures.from_samples(as_numpy(samples))


def _from_pillow(image: Any) -> Picture:
    require_size(grey_shape(image.size, np.dtype(np.uint8)))
    with decoding():
        if image.format == "TIFF" and image.n_frames > 1:
            raise InputError("has several pages, like a stack of slices. Give the one that you mean, as image.copy().")
        return plain_pictures.from_pillow(image)


def _from_itk(image: Any) -> StoredArray | None:
    channels = image.GetNumberOfComponentsPerPixel()
    if channels > 1 and image.GetDimension() == 2:
        return None

    def view() -> np.ndarray:
        """Made anew for each reading, since ITK moves its buffer when an image is changed."""
        return sys.modules["SimpleITK"].GetArrayViewFromImage(image).T

    with decoding():
        shape, affine = grey_shape(image.GetSize(), view().dtype, channels), itk_affine(image)
    return _stored_voxels(lambda window: view().reshape(shape)[window], shape, affine)


def _is_monai_image(image: Any) -> bool:
    """MONAI's transforms make a MetaTensor of any array. One with no affine and no image file behind it is bare."""
    if not is_from(image, "monai.data.meta_tensor", "MetaTensor"):
        return False
    is_loaded = "spatial_shape" in image.meta and not str(image.meta.get("filename_or_obj")).endswith((".npy", ".npz"))
    affine = _numbers(image.affine)
    return is_loaded or not np.array_equal(affine, np.eye(len(affine)))


def _without_channel(image: Any) -> Any:
    """A MetaTensor's spatial axes, or None if it is a picture with several channels."""
    array = _plain(image)
    if image.is_batch or array.ndim > 4 or (array.ndim == 4 and len(array) != 1):
        raise InputError(f"has the shape {tuple(array.shape)}. Give one image of one channel, and not a batch.")
    if array.ndim > 2 and len(array) == 1:
        return array[0]
    is_picture = len(image.meta.get("spatial_shape", image.affine[1:])) == 2
    return None if is_picture and array.ndim == 3 else array


def _monai_samples(image: Any) -> Any:
    """MONAI's readers put a picture's columns before its rows, unless they are told not to."""
    if image.meta.get("mode") in _MODES_WITHOUT_LIGHT:
        raise InputError(
            f"was loaded in the mode {image.meta['mode']}, whose values are not grey. Give the file's path."
        )
    samples = _channels_last(_plain(image))
    width, height = image.meta.get("width"), image.meta.get("height")
    has_rows_first = width != height and tuple(samples.shape[:2]) == (height, width) and not image.applied_operations
    return samples if has_rows_first else samples.swapaxes(0, 1)


def _was_loaded_without_geometry(meta: Mapping[str, Any]) -> bool:
    """For a picture that states none, MONAI's readers give no affine, or unit axes in any order at the origin."""
    is_invented = np.isin(_numbers(meta.get("original_affine", 0)), (-1, 0, 1)).all()
    return len(meta.get("spatial_shape", ())) == 2 and is_invented.item() and "sform_code" not in meta


def _from_monai(image: Any) -> StoredArray | None:
    array, meta = _without_channel(image), image.meta
    if array is None or _was_loaded_without_geometry(meta):
        return None
    affine = _numbers(image.affine)
    affine = affine_of(affine[:2, :2].T, affine[:2, 2].tolist()) if affine.shape == (3, 3) else _checked_affine(affine)
    if (to_lps := _TO_LPS.get(str(meta.get("space")))) is None:
        raise InputError(f"is in the space {meta.get('space')!r}. Give it in RAS or LPS.")
    loaded = tuple(_numbers(meta.get("spatial_shape", array.shape)).astype(int).tolist())
    if len(loaded) == 3 and not image.applied_operations and (*array.shape, 1)[:3] != loaded:
        raise InputError(
            f"was loaded with the shape {loaded} and now has {tuple(array.shape)}, and indexing leaves its affine "
            "behind. Give it whole, or cut it with MONAI's SpatialCrop."
        )
    if not {"sform_code", "original_affine"} <= meta.keys():
        return _stored(array, to_lps @ affine)
    # MONAI heeds neither the unit of a NIfTI file nor a conflict between its two affines, but it keeps the header.
    stated = _nifti_geometry(meta, loaded)
    with decoding():
        stored = _stored(array, stated.affine @ np.linalg.solve(_numbers(meta["original_affine"]), affine))
    return replace(stored, flaw=stated.flaw, notes=stated.notes)


def _nifti_geometry(meta: Mapping[str, Any], shape: tuple[int, ...]) -> StoredArray:
    header = nibabel.Nifti2Header()
    with decoding():
        for key in _NIFTI_GEOMETRY:
            header[key] = _numbers(meta.get(f"original_{key}", meta[key]))  # transforms rewrite pixdim
        return nifti.array_of(nibabel.Nifti2Image(np.broadcast_to(np.uint8(0), shape), None, header))
