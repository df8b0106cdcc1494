"""Where runs train: this machine's cores and GPUs, or a Dask cluster, behind one executor."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import joblib
import psutil
import torch
from tqdm import tqdm

from cbm_components.errors import InputError, first_line
from cbm_components.extras import require_package
from cbm_components.model.device import usable_device
from cbm_components.study.spec import Spec

_CONNECT_SECONDS = 15
_WORKER_BYTES = {"quick": 1_500_000_000, "train": 5_000_000_000, "full": 5_000_000_000, "paper": 8_000_000_000}


class Workers(NamedTuple):
    executor: Executor
    at_once: Callable[[], int]


@contextmanager
def open_workers(spec: Spec) -> Iterator[Workers]:
    if spec.scheduler:
        with _connect(spec.scheduler) as client:
            yield Workers(client.get_executor(pure=False), lambda: max(1, len(client.nthreads())))
        return
    gpus = _gpus(spec.settings.get("device") or "cuda")
    count = spec.workers or len(gpus) or _cpu_workers(spec)
    executor = LocalExecutor([gpus[index % len(gpus)] if gpus else None for index in range(count)])
    try:
        yield Workers(executor, lambda: count)
    finally:
        executor.shutdown()


class LocalExecutor(Executor):
    """Each worker is a process with a pool of its own, since one death breaks a whole pool and all its work.

    `gpus` has the one that each worker may see, or None to leave that as it is.
    """

    def __init__(self, gpus: Sequence[str | None]) -> None:
        self._threads = ThreadPoolExecutor(len(gpus))
        self._stop_reader, self._stop_writer = multiprocessing.Pipe(duplex=False)
        self._idle: queue.LifoQueue[tuple[str | None, ProcessPoolExecutor]] = queue.LifoQueue()
        for gpu in gpus:
            self._idle.put((gpu, self._new_pool(gpu)))

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        def run() -> Any:
            gpu, pool = self._idle.get()
            try:
                return pool.submit(fn, *args, **kwargs).result()
            except BrokenProcessPool:
                pool = self._new_pool(gpu)
                raise
            finally:
                self._idle.put((gpu, pool))

        return self._threads.submit(run)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Stop at once, even in the middle of a run: it resumes later."""
        self._threads.shutdown(wait=False, cancel_futures=cancel_futures)
        self._stop_writer.close()
        self._threads.shutdown(wait=wait)
        while not self._idle.empty():
            self._idle.get()[1].shutdown()

    def _new_pool(self, gpu: str | None) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (gpu, self._stop_reader))


def _start_worker(gpu: str | None, stop: Any) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study answers Ctrl-C for all
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a sudden exit would leak

    def leave_with_the_study() -> None:
        with suppress(BrokenPipeError):  # which is how Windows may tell of it
            stop.poll(None)  # returns when the other end closes, as it does even if the study is killed
        os._exit(1)

    threading.Thread(target=leave_with_the_study, daemon=True).start()


def _gpus(name: str) -> Sequence[str | None]:
    """What a worker may see, for each GPU that runs on the device `name` would use."""
    device, count = torch.device(name), torch.cuda.device_count()
    if device.type != "cuda":
        return []
    if device.index is not None:  # with the others hidden, it would have another number
        return [None] if usable_device(device) == device else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    return [gpu for index, gpu in enumerate(visible) if usable_device(f"cuda:{index}").type == "cuda"]


def _cpu_workers(spec: Spec) -> int:
    memory = psutil.virtual_memory().total
    return max(1, min(joblib.cpu_count() // spec.threads, memory // _WORKER_BYTES[spec.recipe]))


def _connect(address: str) -> Any:
    require_package("distributed", "cluster")
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({first_line(error)}). Start one, or leave scheduler out."
        ) from error
