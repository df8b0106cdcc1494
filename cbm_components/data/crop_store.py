"""Room for a cohort's crops, in memory that does not grow with the cohort."""

import math
import shutil
import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cbm_components.errors import InputError

MOST_BYTES_IN_MEMORY = 256_000_000


def crop_bytes(shape: Sequence[int]) -> int:
    return 4 * math.prod(shape)


def empty_crops(shape: Sequence[int]) -> Tensor:
    """One float32 tensor. A large one is mapped to a file that has no name, and is gone when the process ends."""
    size = crop_bytes(shape)
    if size <= MOST_BYTES_IN_MEMORY:
        return torch.empty(*shape)
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < size:  # a mapped file that fills its disk kills the process with no message
        raise InputError(f"The crops need {size / 1e9:.1f} GB in {folder}. Make room there, or set TMPDIR.")
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=tuple(shape)))
