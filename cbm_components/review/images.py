"""The images that readers have open. The viewer and the model share them, so that each is decoded once."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cbm_components.data.images import Volume, naming
from cbm_components.data.manifest import Lesion
from cbm_components.data.modalities import Modality
from cbm_components.data.modalities.display import Plane
from cbm_components.data.reading import LesionReader
from cbm_components.errors import InputError

_KEPT_OPEN = 8  # this lesion's views and the next one's, for two readers
_KEPT_UNPACKED = 3
_MOST_UNPACKED_VOXELS = 200_000_000
_LEAST_UNPACKED_VOXELS = 1_000_000
_MAY_BE_COMPRESSED = (".gz", ".nrrd", ".nhdr", ".mha", ".mhd")


class OpenImages(LesionReader):
    def __init__(self, preprocessing: Modality) -> None:
        super().__init__(preprocessing)
        self.open = self._open_once  # type: ignore[assignment]
        self._opened = lru_cache(_KEPT_OPEN)(self._open)
        self._unpacked = lru_cache(_KEPT_UNPACKED)(self._unpack)
        self._lock_for = lru_cache(1024)(lambda *image: threading.Lock())

    def plane(self, row: Lesion, index: int | None = None, *, is_lesion: bool = True) -> Plane:
        """A lesion's slice, or its whole picture. An image with no lesion opens in its middle, and has no crop."""
        with naming(row.image):
            row = self.locate(row)  # only one whose mask was refused at the start is not yet
            image = self.open(row.image, row.series_uid)
            if is_lesion:
                return self.preprocessing.review_plane(image, row, index)
            if isinstance(image, Volume):
                row = replace(row, center=tuple(image.to_patient(image.last / 2)))
            else:
                row = replace(row, box=(0, 0, *image.pixels.shape[::-1]))
            return replace(self.preprocessing.review_plane(image, row, index), crop=None)

    def _open_once(self, path: Path, series_uid: str | None = None) -> Any:
        with self._lock_for(path, series_uid):
            return self._opened(path, series_uid)

    def _open(self, path: Path, series_uid: str | None) -> Any:
        """A compressed file would be unpacked from its start for every slice, so its voxels are held instead."""
        image = self.preprocessing.open(path, series_uid)
        if not (isinstance(image, Volume) and path.name.lower().endswith(_MAY_BE_COMPRESSED)):
            return image
        if not _LEAST_UNPACKED_VOXELS < np.prod(image.shape) <= _MOST_UNPACKED_VOXELS:
            return image

        def voxels(window: tuple[slice, ...]) -> np.ndarray:
            with self._lock_for(path, series_uid):
                held = self._unpacked(path, series_uid)
            return image.voxels(window) if held is None else held[window].copy()

        return replace(image, voxels=voxels)

    def _unpack(self, path: Path, series_uid: str | None) -> np.ndarray | None:
        with suppress(InputError):  # a fault far from the lesion, such as NaN outside the field of view
            return self.preprocessing.open(path, series_uid).voxels((slice(None),) * 3)
        return None
