"""Where the network runs."""

import torch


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
