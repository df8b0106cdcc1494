"""Where the network runs."""

from collections.abc import Callable

import torch
from torch import Tensor

from cbm_components.model.allocator import reuse_freed_memory

# With four views of a mammogram this is 16 images, below which one thread runs pointwise convolutions at half speed.
_CPU_PIXELS_AT_ONCE = 110_000


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_precision_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` has natively. An emulated one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


def half_precision(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    dtype = half_precision_type(device)
    return torch.autocast(device.type, dtype, enabled=enabled and dtype is not None)


def in_parts(compute: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Run a network that is not training. On a CPU, larger parts would take more memory and no less time."""
    if images.device.type != "cpu":
        return compute(images)
    reuse_freed_memory()
    return torch.cat([compute(part) for part in images.split(max(1, _CPU_PIXELS_AT_ONCE // images[0].numel()))])


def embed_in_parts(embed: Callable[[Tensor], Tensor], images: Tensor, *, amp: bool) -> Tensor:
    """Features in float32, from a backbone that with `amp` runs in 16 bits where the device has them."""
    with half_precision(images.device, enabled=amp):
        return in_parts(embed, images).float()
