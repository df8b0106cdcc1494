"""How a CPU's cores share a network that is not training.

torch's threads split each layer and wait for one another after it, so a core that another program holds stalls them
all, at every layer. Here each thread takes whole images through the network, and a slow one just takes fewer.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PIXELS_AT_ONCE = 140_000  # more would take more memory and no less time
_KERNEL, _DILATION = 1, 5  # among the arguments of conv2d


def in_parts(compute: Callable[[Tensor], Tensor], images: Tensor, copies: int = 1) -> Tensor:
    """`compute` of the images, on as many threads as torch may use. It makes `copies` of each image, such as views."""
    if not images.is_cpu:
        return compute(images)
    threads, has_gradients = torch.get_num_threads(), torch.is_grad_enabled()
    fitting = max(1, _PIXELS_AT_ONCE // (copies * images[0].numel()))
    rounds = math.ceil(len(images) / (fitting * threads))  # whole ones, or a thread would sit out the last
    parts = images.tensor_split(min(len(images), rounds * threads))

    def run(part: Tensor) -> Tensor:
        convolutions = _FastPointwise() if torch.backends.mkldnn.is_available() else nullcontext()
        with on_one_thread(), torch.set_grad_enabled(has_gradients), convolutions:
            return compute(part)

    if min(threads, len(parts)) == 1:
        return torch.cat([run(part) for part in parts])
    with ThreadPoolExecutor(threads) as pool:
        return torch.cat(list(pool.map(run, parts)))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For the calling thread alone, unlike `torch.set_num_threads`."""
    torch.get_num_threads()  # a thread's first call into torch sets its count, which would undo the limit
    with _openmp().limit(limits=1):
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


class _FastPointwise(TorchFunctionMode):
    """On one thread, torch runs a few images' 1 by 1 convolutions without oneDNN, at half the speed.

    It makes an exception for dilated ones, and dilating a kernel of one pixel changes nothing.
    """

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) > _DILATION and args[_KERNEL].shape[2:] == (1, 1):
            args = (*args[:_DILATION], 2, *args[_DILATION + 1 :])
        return func(*args, **kwargs or {})
