"""Time a bundle's training beside a plain MONAI pipeline with the same network, loss, batch size and crops.

.venv/bin/python scripts/benchmark.py lidc --lesions 2000
"""

import argparse
import contextlib
import io
import math
import statistics
import tempfile
import time
from itertools import pairwise
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.bundle import ConfigWorkflow
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from monai.transforms import Compose, RandAffined, RandFlipd

from cbm_components.bundle.shipped import shipped_bundle

EPOCHS = 4


def open_workflow(task: str, lesions: int, folder: str, *, amp: bool) -> ConfigWorkflow:
    bundle = shipped_bundle(task)
    settings: dict[str, Any] = {"phantoms": lesions, "epochs": EPOCHS, "weights": "random", "amp": amp}
    # No repeated lesions, validation or checkpoints, so that both sides do the same work.
    settings |= {"annotated_per_batch": 0, "val_interval": EPOCHS + 1, "evaluate_test": False, "overwrite": True}
    settings |= {"fit_heads": False, "checkpoint_interval": EPOCHS + 1}
    workflow = ConfigWorkflow(
        str(bundle / "configs/train.json"), bundle_root=str(bundle), output_dir=folder, **settings
    )
    workflow.initialize()
    return workflow


def plain_trainer(workflow: ConfigWorkflow) -> SupervisedTrainer:
    """`CacheDataset`, per-sample transforms and `SupervisedTrainer`, in float32."""
    part = workflow.parser.get_parsed_content
    lesions, network, augmentation = part("train#dataset"), part("network"), part("augmentation")
    affine = RandAffined(
        "image",
        prob=1,
        rotate_range=math.pi,
        scale_range=[augmentation.zoom] * 2,
        translate_range=[augmentation.shift * part("image_size")] * 2,
        cache_grid=True,
        spatial_size=[part("image_size")] * 2,
    )
    items = [lesions[index] for index in range(len(lesions))]
    dataset = CacheDataset(items, Compose([RandFlipd("image", prob=0.5, spatial_axis=0), affine]), progress=False)
    loader = DataLoader(dataset, batch_size=part("batch_size"), shuffle=True)
    optimizer = torch.optim.AdamW(network.parameters(), lr=part("learning_rate"))
    return SupervisedTrainer(part("device"), EPOCHS, loader, network, optimizer, part("loss"))


def seconds_an_epoch(trainer: Engine) -> float:
    """The median over the epochs after the first, with all their handlers."""
    ends: list[float] = []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: ends.append(time.perf_counter()))
    with contextlib.redirect_stdout(io.StringIO()):
        trainer.run()
    return statistics.median(later - earlier for earlier, later in pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("lidc", "mass", "calc"))
    parser.add_argument("--lesions", type=int, default=400, help="phantoms in the cohort; three in five train")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # First, since our training tunes the allocator of the whole process.
        plain = seconds_an_epoch(plain_trainer(open_workflow(options.task, options.lesions, folder, amp=False)))
        print(f"plain MONAI           {plain:6.2f} s an epoch")
        for amp in (False, True):
            seconds = seconds_an_epoch(open_workflow(options.task, options.lesions, folder, amp=amp).trainer)
            print(f"bundle, --amp {amp!s:<5}   {seconds:6.2f} s an epoch, {plain / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
