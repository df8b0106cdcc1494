"""The C allocator, whose defaults cost a network on a CPU up to half of its time."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MEGABYTE = 2**20


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed activations for the next layer. It would give each back, and fault in every page anew."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    for megabytes in (32, 256):  # an older glibc accepts only the first
        mallopt(_M_MMAP_THRESHOLD, megabytes * _MEGABYTE)
    mallopt(_M_TRIM_THRESHOLD, 1024 * _MEGABYTE)
