"""Where the network runs."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

logger = logging.getLogger(__name__)
_precision_lock = threading.Lock()
_earlier_precisions: list[list[str]] = []


def default_device() -> torch.device:
    return usable_device("cuda" if torch.cuda.is_available() else "cpu")


def usable_device(name: str | torch.device) -> torch.device:
    """That device, or the CPU in place of a GPU that the installed torch has no code for."""
    device = torch.device(name)
    return torch.device("cpu") if device.type == "cuda" and not _has_code_for(device.index or 0) else device


@cache
def _has_code_for(gpu: int) -> bool:
    """Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later ones."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # as with ROCm
        return True
    with warnings.catch_warnings(action="ignore"):  # torch's own two, which leave the first kernel to fail
        capability = torch.cuda.get_device_capability(gpu)
    for kind, major, minor in builds:
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    logger.warning(
        "torch %s has no code for the GPU %s (compute capability %d.%d), so the CPU is used instead. To use the GPU, "
        "install a build for it from https://pytorch.org/get-started/locally/.",
        *(torch.__version__, torch.cuda.get_device_name(gpu), *capability),
    )
    return False


@contextmanager
def full_float32(device: torch.device | str) -> Iterator[None]:
    """Float32 with all 23 bits. By default a recent GPU convolves it as TF32, which keeps 10."""
    if torch.device(device).type != "cuda":
        yield
        return
    operations: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    # The switches serve all threads. On one stack, the last block to end puts back what the first one found.
    with _precision_lock:
        _earlier_precisions.append([operation.fp32_precision for operation in operations])
        for operation in operations:
            operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _precision_lock:
            for operation, precision in zip(operations, _earlier_precisions.pop(), strict=True):
                operation.fp32_precision = precision


def half_precision_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` has natively. An emulated one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


@contextmanager
def half_precision(device: torch.device, *, enabled: bool = True) -> Iterator[None]:
    """16 bits where `device` has them, or with `enabled` off, full float32."""
    dtype = half_precision_type(device)
    with (
        torch.autocast(device.type, dtype, enabled=enabled and dtype is not None),
        nullcontext() if enabled else full_float32(device),
    ):
        yield
