"""Time the prediction of a manifest of ready crops, beside the paper's network and plain MONAI with our network.

python -m benchmarks.batch mass data/mass --lesions 256

The paper's network is given its tensors, and so reads no file. Ratios are to its batches of 32. Plain MONAI has its
best batch size.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch

from benchmarks.harness import plain_monai
from benchmarks.harness.tasks import task_parser
from benchmarks.harness.timing import print_time, seconds_for
from cbm_components import HybridCBM, Model, load_model, reuse_freed_memory
from cbm_components.data.manifest import Lesion, read_manifest
from cbm_components.training.train import open_training_config

PLAIN_BATCH_SIZES = (2, 8, 32)
MOST_FOR_THE_PAPER = 32  # its time is scaled up from these


def ours(model: Model, lesions: Sequence[Lesion]) -> None:
    list(model.explain_rows(lesions))


def seconds_when_warm(predict: Callable[[Sequence[Lesion]], None], lesions: Sequence[Lesion]) -> float:
    predict(lesions[: max(PLAIN_BATCH_SIZES)])
    return seconds_for(lambda: predict(lesions))


@torch.inference_mode()
def seconds_a_crop(network: HybridCBM, crops: torch.Tensor, batch_size: int) -> float:
    """Of the network alone, on torch's own threads."""
    network(crops[:batch_size])
    return seconds_for(lambda: [network(batch) for batch in crops.split(batch_size)]) / len(crops)


def seconds_of_the_paper(task: str, lesions: int, batch_sizes: Sequence[int]) -> float:
    config = open_training_config(task, "paper", {})
    crop = config["preprocessing"]
    crops = torch.rand(min(lesions, MOST_FOR_THE_PAPER), crop.channels, *[crop.image_size] * crop.spatial_dims)
    return lesions * min(seconds_a_crop(config["network_def"], crops, size) for size in batch_sizes)


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--lesions", type=int, default=256)
    options = parser.parse_args()
    lesions = read_manifest(options.dataset_dir, ())[: options.lesions]
    paper = seconds_of_the_paper(options.task, len(lesions), [max(PLAIN_BATCH_SIZES)])
    exact, mixed = load_model(options.task), load_model(options.task, amp=True)

    def show(name: str, seconds: float) -> None:
        print_time(name, seconds, f"{len(lesions) / seconds:.0f} a second", baseline=paper)

    baselines = [partial(plain_monai.predict_crops, exact, batch_size=size) for size in PLAIN_BATCH_SIZES]
    plain, best = min(((seconds_when_warm(predict, lesions), predict) for predict in baselines), key=lambda x: x[0])
    show("the paper's network", paper)
    show("plain MONAI", plain)
    show("ours, from Python", seconds_when_warm(partial(ours, exact), lesions))
    with one_core_busy():
        show("busy: plain MONAI", seconds_when_warm(best, lesions))
        show("busy: ours", seconds_when_warm(partial(ours, exact), lesions))
    reuse_freed_memory()
    show("reuse: paper, tuned", seconds_of_the_paper(options.task, len(lesions), PLAIN_BATCH_SIZES))
    show("reuse: ours", seconds_when_warm(partial(ours, exact), lesions))
    show("reuse: ours, --amp", seconds_when_warm(partial(ours, mixed), lesions))


if __name__ == "__main__":
    main()
