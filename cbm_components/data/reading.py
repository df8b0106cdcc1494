"""Many lesions read side by side, in order and in constant memory, with their crops kept on disk if asked."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from cbm_components import __version__
from cbm_components.data.images import image_digest, problem_with
from cbm_components.data.location import Location
from cbm_components.data.manifest import BadRow, Lesion
from cbm_components.data.masks import mask_digest
from cbm_components.data.modalities import Crop, Modality
from cbm_components.data.modalities.kinds import ImageKind
from cbm_components.data.table import Fault
from cbm_components.errors import InputError
from cbm_components.files import digest, json_text, read_json, replacing, write_text

_WORKERS = min(os.cpu_count() or 1, 8)
_READ_AHEAD = 32 + 4 * _WORKERS  # a whole batch, which is read while the network has the one before

T = TypeVar("T")
L = TypeVar("L", bound=Location)

# NumPy parses a header with `ast`, which in early Python 3.11 can fail when two threads use it at once.
_ONE_READER = threading.Lock()


class LesionReader:
    """Crops lesions, and opens an image that neighboring rows share once. `digest_of` replaces `image_digest`."""

    def __init__(
        self,
        preprocessing: Modality,
        cache_dir: str | Path | None = None,
        digest_of: Callable[[Path, str | None], str] | None = None,
    ) -> None:
        self.preprocessing = preprocessing
        self.cache = open_cache(cache_dir) if cache_dir else None
        self.open = lru_cache(preprocessing.kept_open)(preprocessing.open)
        self.image_digest = digest_of or lru_cache(4096)(image_digest)

    def locate(self, lesion: L) -> L:
        """The lesion with its center or box filled in from its mask. Any other is returned as it is."""
        if self.cache is None or not lesion.unread_mask:
            return self.preprocessing.locate(lesion, self.open)
        path = self.cache / f"{digest([self._key(lesion), mask_digest(lesion.unread_mask)])}.json"
        with suppress(InputError, KeyError):  # absent or damaged is a miss
            return at_position(lesion, read_json(path))
        located = self.preprocessing.locate(lesion, self.open)
        with replacing(path, sync=False) as partial:
            partial.write_text(json_text(position_of(located)), encoding="utf-8")
        return located

    def crop(self, lesion: Location) -> Crop:
        """In the cache it is filed under all that decides it, so that a change to any of that is a miss."""
        lesion = self.locate(lesion)
        if self.cache is None:
            return self._cut(lesion)
        path = self.cache / f"{self._key(lesion)}.npz"
        # Absent or damaged is a miss.
        with _ONE_READER, suppress(OSError, EOFError, KeyError, ValueError, BadZipFile), np.load(path) as stored:
            names = ("warnings", "notes", "kind", "looked_at")
            warnings, notes, kind, looked_at = (tuple(stored[name].tolist()) for name in names)
            is_phantom, box_pixels = bool(stored["is_phantom"]), int(stored["box_pixels"])
            return Crop(stored["pixels"], is_phantom, warnings, box_pixels, notes, ImageKind(*kind), looked_at)
        crop = self._cut(lesion)
        with replacing(path, sync=False) as partial:
            np.savez(partial, **crop._asdict())
        return crop

    def _key(self, lesion: Location) -> str:
        image = self.image_digest(lesion.image, lesion.series_uid)
        return lesion.crop_key(__version__, repr(self.preprocessing), image)

    def _cut(self, lesion: Location) -> Crop:
        return self.preprocessing.cut(self.open(lesion.image, lesion.series_uid), lesion)


def position_of(located: Location) -> dict[str, Any]:
    """All that `locate` fills in, to be stored as JSON."""
    return {"center": located.center, "box": located.box, "series_uid": located.series_uid}


def at_position(lesion: L, position: dict[str, Any]) -> L:
    center, box = (position[name] and tuple(position[name]) for name in ("center", "box"))
    return replace(lesion, center=center, box=box, series_uid=position["series_uid"])


def read_rows(read: Callable[[Lesion], T], rows: Iterable[Lesion | BadRow]) -> Generator[T | BadRow, None, None]:
    """Call `read` on each lesion, in threads. One whose image is refused becomes a bad row."""

    def attempt(row: Lesion | BadRow) -> T | BadRow:
        if isinstance(row, BadRow):
            return row
        try:
            return read(row)
        except (InputError, OSError) as error:
            return bad_image(row, problem_with(error))

    waiting: deque[Future[T | BadRow]] = deque()
    pool = ThreadPoolExecutor(_WORKERS)
    try:
        for row in rows:
            waiting.append(pool.submit(attempt, row))
            if len(waiting) > _READ_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def bad_image(lesion: Lesion, problem: str) -> BadRow:
    return BadRow.of(lesion.case_id, Fault(lesion.row, problem, "image", str(lesion.image)))


def open_cache(cache_dir: str | Path) -> Path:
    """Make a folder of our own in `cache_dir`, with the standard tag that keeps backup tools out of it."""
    folder = Path(cache_dir) / "cbm-crop-cache"
    write_text(folder / "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")
    return folder
