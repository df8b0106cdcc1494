"""Seeded checkpoints in the authors' layouts, spelled out apart from the networks under test, and images for them.

    python -m tests.vlm.seeded FOLDER [--full_size]

The authors' code loads these files strictly. Without `--full_size` the transformers are narrower than theirs.
"""

import argparse
import math
import string
import zlib
from pathlib import Path

import nibabel
import numpy as np
import torch

from tests.dicoms import save_dicom

WORDS = "a an are calcifications in is lung mass no nodule not of present round the there with".split()  # noqa: SIM905
SIGNS = [*string.ascii_letters, *string.digits, *".,-"]
TOKENS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *dict.fromkeys([*WORDS, *SIGNS]),
    *(f"##{sign}" for sign in SIGNS),
]

# The stem's channels, then each stage's channels and blocks.
_EFFICIENTNETS = {
    "b2": (32, (16, 24, 48, 88, 120, 208, 352), (2, 3, 3, 4, 4, 5, 2)),
    "b5": (48, (24, 40, 64, 128, 176, 304, 512), (3, 5, 5, 7, 7, 9, 3)),
}
_KERNELS = (3, 3, 5, 3, 5, 5, 3)


def noise(name, *shape):
    """Mean 0 and variance 1. NumPy keeps this generator's stream the same in every version."""
    uniform = np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape)
    return (np.asarray(uniform, dtype=np.float32) - np.float32(0.5)) * np.float32(12**0.5)


class _Tensors(dict):
    def add(self, name, *shape, mean=0.0, spread=0.1):
        self[name] = mean + spread * torch.as_tensor(noise(name, *shape))

    def linear(self, name, *shape, bias=True, gain=1.0):
        self.add(f"{name}.weight", *shape, spread=gain / math.prod(shape[1:]) ** 0.5)
        if bias:
            self.add(f"{name}.bias", shape[0])

    def norm(self, name, width, parts=("weight", "bias"), gain=1.0):
        self.add(f"{name}.{parts[0]}", width, mean=gain, spread=gain / 10)
        self.add(f"{name}.{parts[1]}", width)

    def convolution(self, name, norm, *shape, gain=1.0):
        self.linear(name, *shape, bias=False)
        self.norm(norm, shape[0], gain=gain)
        self.norm(norm, shape[0], ("running_var", "running_mean"))
        self[f"{norm}.num_batches_tracked"] = torch.tensor(7)

    def bert(self, prefix, width):
        for name, count in (("word", len(TOKENS)), ("position", 512), ("token_type", 2)):
            self.add(f"{prefix}.embeddings.{name}_embeddings.weight", count, width)
        self.norm(f"{prefix}.embeddings.LayerNorm", width)
        self.linear(f"{prefix}.pooler.dense", width, width)
        for layer in (f"{prefix}.encoder.layer.{index}" for index in range(12)):
            for name in ("self.query", "self.key", "self.value", "output.dense"):
                self.linear(f"{layer}.attention.{name}", width, width, gain=0.7)
            self.linear(f"{layer}.intermediate.dense", 4 * width, width)
            self.linear(f"{layer}.output.dense", width, 4 * width)
            self.norm(f"{layer}.attention.output.LayerNorm", width)
            self.norm(f"{layer}.output.LayerNorm", width)


def mammo_clip_checkpoint(size, full_size=False):
    tensors, (inputs, widths, counts) = _Tensors(), _EFFICIENTNETS[size]
    tensors.convolution("image_encoder._conv_stem", "image_encoder._bn0", inputs, 3, 3, 3)
    blocks = [(stage, place) for stage, count in enumerate(counts) for place in range(count)]
    for index, (stage, place) in enumerate(blocks):
        block, wide, side = f"image_encoder._blocks.{index}", inputs * (6 if stage else 1), _KERNELS[stage]
        if stage:
            tensors.convolution(f"{block}._expand_conv", f"{block}._bn0", wide, inputs, 1, 1, gain=1.4)
        tensors.convolution(f"{block}._depthwise_conv", f"{block}._bn1", wide, 1, side, side, gain=1.4)
        tensors.linear(f"{block}._se_reduce", inputs // 4, wide, 1, 1)
        tensors.linear(f"{block}._se_expand", wide, inputs // 4, 1, 1)
        # These gains keep the picture's signal from dying out or blowing up on its way through the blocks.
        gain = 0.4 if place else 2.0
        tensors.convolution(f"{block}._project_conv", f"{block}._bn2", widths[stage], wide, 1, 1, gain=gain)
        inputs = widths[stage]
    tensors.convolution("image_encoder._conv_head", "image_encoder._bn1", 4 * inputs, inputs, 1, 1)
    text, shared = (768, 512) if full_size else (48, 32)
    tensors.bert("text_encoder.text_encoder", text)
    tensors.linear("image_projection.projection", shared, 4 * inputs)
    tensors.linear("text_projection.projection", shared, text)
    tensors["logit_scale"] = torch.tensor(2.5)
    return {
        "model": dict(tensors),
        "config": {"base": {}},
        "optimizer": {},
        "scheduler": {},
        "epoch": 7,
        "train_loss": 1.0,
    }


def ct_clip_checkpoint(full_size=False):
    tensors, image = _Tensors(), "visual_transformer"
    width, head, codes, text, shared = (512, 32, 8192, 768, 512) if full_size else (16, 4, 16, 48, 32)
    tensors.bert("text_transformer", text)
    tensors["text_transformer.embeddings.position_ids"] = torch.arange(512)[None]
    for name, shape in (("0.0", (width, 2)), ("1.0", (width, width)), ("2", (8, width))):
        tensors.linear(f"{image}.spatial_rel_pos_bias.net.{name}", *shape)
    for suffix, voxels in (("", 4000), ("_first_frame", 400)):
        tensors.norm(f"{image}.to_patch_emb{suffix}.1", voxels)
        tensors.linear(f"{image}.to_patch_emb{suffix}.2", width, voxels)
        tensors.norm(f"{image}.to_patch_emb{suffix}.3", width)
        tensors.linear(f"{image}.to_pixels{suffix}.0", voxels, width)
    hidden = int(width * 8 / 3)
    for transformer in (f"{image}.enc_spatial_transformer", f"{image}.enc_temporal_transformer"):
        for layer in (f"{transformer}.layers.{index}" for index in range(4)):
            tensors.linear(f"{layer}.0.dsconv", width, 1, 3, 3, 3, gain=0.5)
            tensors[f"{layer}.1.null_kv"] = torch.zeros(8, 0, head)
            for name in ("q_scale", "k_scale"):
                tensors.add(f"{layer}.1.{name}", head, mean=0.7)
            for name in ("norm", "context_norm"):
                tensors.norm(f"{layer}.1.{name}", width, ("gamma", "beta"))
            for name, shape in (
                ("to_q", (8 * head, width)),
                ("to_kv", (16 * head, width)),
                ("to_out", (width, 8 * head)),
            ):
                tensors.linear(f"{layer}.1.{name}", *shape, bias=False, gain=0.7)
            tensors.norm(f"{layer}.3.0", width)
            tensors.linear(f"{layer}.3.1", 2 * hidden, width, bias=False)
            tensors.linear(f"{layer}.3.4", width, hidden, bias=False, gain=0.5)
        tensors.norm(f"{transformer}.norm_out", width, ("gamma", "beta"))
    tensors[f"{image}.vq._codebook.initted"] = torch.ones(1)
    tensors[f"{image}.vq._codebook.cluster_size"] = torch.zeros(1, codes)
    tensors.add(f"{image}.vq._codebook.embed", 1, codes, width, spread=width**-0.5)
    for suffix in ("", "_extra"):
        tensors.linear(f"to_text_latent{suffix}", shared, text, bias=False)
        tensors.linear(f"to_visual_latent{suffix}", shared, 576 * width, bias=False)
    tensors["temperature"] = torch.tensor(1.5)
    return dict(tensors)


def write_checkpoints(folder, full_size=False):
    (folder / "vocab.txt").write_text("\n".join(TOKENS) + "\n")
    torch.save(ct_clip_checkpoint(full_size), folder / "ct_clip.pt")
    for size in _EFFICIENTNETS:
        torch.save(mammo_clip_checkpoint(size, full_size), folder / f"mammo_clip_{size}.pt")


def breast(name, height, width, reach):
    """Twelve-bit values: half an ellipse of tissue with a bright patch, a label beside it, and a burnt-in border."""
    rows, columns = np.ogrid[:height, :width]
    inside = ((rows - height // 2) / (0.45 * height)) ** 2 + (columns / (reach * width)) ** 2 < 1
    lumps = noise(name, height // 16 + 1, width // 16 + 1)[rows // 16, columns // 16]
    pixels = inside * (1800 + 300 * lumps + 100 * noise(name, height, width)) + 100 + 30 * noise(name, width, height).T
    pixels[height // 3 : height // 2, width // 20 : width // 6] += 1000
    pixels[height // 5 : height // 4, -width // 12 : -width // 25] = 3000
    pixels[:3] = 4095
    return pixels.astype(np.uint16)


def chest(name, shape):
    """Hounsfield units on LPS axes, past both ends of the window, with no symmetry."""
    left, back, up = np.ogrid[: shape[0], : shape[1], : shape[2]]
    body = ((left - 0.45 * shape[0]) / shape[0]) ** 2 + 2 * ((back - 0.55 * shape[1]) / shape[1]) ** 2 < 0.16
    return np.where(body, 500 * noise(name, *shape) + 600 * up / shape[2] - 200, -1024).astype(np.int16)


def save_lps(path, hu, spacing):
    nibabel.Nifti1Image(hu, np.diag([-spacing[0], -spacing[1], spacing[2], 1])).to_filename(path)
    return path


def write_images(folder):
    """Breasts that shrink, that grow in width alone, and that grow. Chests smaller and larger than the input."""
    save_dicom(folder / "shrunk.dcm", breast("shrunk", 2000, 1500, 0.8))
    negative = 4095 - breast("narrow", 2100, 1300, 0.5)[:, ::-1]
    save_dicom(folder / "narrow.dcm", negative, PhotometricInterpretation="MONOCHROME1")
    save_dicom(folder / "small.dcm", breast("small", 500, 400, 0.7))
    save_lps(folder / "padded.nii", chest("padded", (90, 70, 41)), (2.875, 2.875, 5))
    save_lps(folder / "cropped.nii", chest("cropped", (100, 96, 53)), (3.875, 3.875, 7))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--full_size", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_checkpoints(arguments.folder, arguments.full_size)
    write_images(arguments.folder)
