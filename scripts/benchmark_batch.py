"""Time the prediction of a manifest of ready crops beside a plain MONAI pipeline with the same network and batch size.

.venv/bin/python scripts/benchmark_batch.py mass data/mass --lesions 128
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedEvaluator

from cbm_components import CTCrop, Model, load_model
from cbm_components.data.manifest import MANIFEST, Lesion, read_manifest

BATCH_SIZE = 32


def plain_monai(model: Model, lesions: Sequence[Lesion]) -> None:
    crop, size = model.preprocessing, [model.preprocessing.image_size] * 2
    steps: list[transforms.Transform] = [transforms.LoadImaged("image", ensure_channel_first=True)]
    if isinstance(crop, CTCrop):
        steps += [
            transforms.Spacingd("image", [crop.crop_mm / crop.image_size] * 2),
            transforms.ResizeWithPadOrCropd("image", [*size, 1]),
            transforms.SqueezeDimd("image", -1, update_meta=False),
            transforms.ScaleIntensityRanged("image", crop.lowest_hu, crop.highest_hu, 0, 1, clip=True),
        ]
    else:
        steps += [
            transforms.ScaleIntensityd("image"),
            transforms.Resized("image", crop.image_size, size_mode="longest", mode="bilinear"),
            transforms.SpatialPadd("image", size),
        ]
    steps.append(transforms.EnsureTyped("image", track_meta=False))
    items = [{"image": lesion.image} for lesion in lesions]
    batches = DataLoader(CacheDataset(items, transforms.Compose(steps), progress=False), batch_size=BATCH_SIZE)
    SupervisedEvaluator(model.network.logit_scale.device, batches, model.network).run()


def ours(model: Model, lesions: Sequence[Lesion]) -> None:
    list(model.explain_rows(lesions, batch_size=BATCH_SIZE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("--lesions", type=int, default=128)
    options, seconds = parser.parse_args(), {}
    lesions = read_manifest(options.dataset_dir / MANIFEST, ())[: options.lesions]
    exact, mixed = load_model(options.bundle), load_model(options.bundle, amp=True)
    for name, predict, model in (("plain MONAI", plain_monai, exact), ("ours", ours, exact), ("--amp", ours, mixed)):
        predict(model, lesions[:2])
        start = time.perf_counter()
        predict(model, lesions)
        seconds[name] = time.perf_counter() - start
        print(f"{name:<12} {seconds[name]:6.1f} s, {seconds['plain MONAI'] / seconds[name]:.1f} times as fast")


if __name__ == "__main__":
    main()
