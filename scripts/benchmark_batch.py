"""Time the prediction of a manifest of ready crops beside plain MONAI with the same network, at its best batch size.

.venv/bin/python scripts/benchmark_batch.py mass data/mass --lesions 128
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedEvaluator

from cbm_components import CTCrop, Model, load_model
from cbm_components.data.manifest import MANIFEST, Lesion, read_manifest

PLAIN_BATCH_SIZES = (2, 8, 32)


def plain_monai(model: Model, lesions: Sequence[Lesion], batch_size: int) -> None:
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
    batches = DataLoader(CacheDataset(items, transforms.Compose(steps), progress=False), batch_size=batch_size)
    SupervisedEvaluator(model.network.logit_scale.device, batches, model.network).run()


def ours(model: Model, lesions: Sequence[Lesion]) -> None:
    list(model.explain_rows(lesions))


def seconds_for(predict: Callable[[Sequence[Lesion]], None], lesions: Sequence[Lesion]) -> float:
    predict(lesions[:2])
    start = time.perf_counter()
    predict(lesions)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("--lesions", type=int, default=128)
    options = parser.parse_args()
    lesions = read_manifest(options.dataset_dir / MANIFEST, ())[: options.lesions]
    exact, mixed = load_model(options.bundle), load_model(options.bundle, amp=True)
    # First, since our prediction tunes the allocator of the whole process.
    plain = min(seconds_for(partial(plain_monai, exact, batch_size=size), lesions) for size in PLAIN_BATCH_SIZES)
    print(f"plain MONAI {plain:6.1f} s")
    for name, model in (("ours", exact), ("--amp", mixed)):
        seconds = seconds_for(partial(ours, model), lesions)
        print(f"{name:<11} {seconds:6.1f} s, {plain / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
