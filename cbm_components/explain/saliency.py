"""Where in a crop each concept is seen."""

import numpy as np
import torch
from captum.attr import Occlusion
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import Tensor

from cbm_components.data.modalities.display import data_uri
from cbm_components.model.inference import run_network
from cbm_components.model.network import HybridCBM

_LARGEST_CHEAP_CROP_PIXELS = 64 * 64
_FOR, _AGAINST = (255, 120, 20), (40, 150, 255)
_FULL_COLOR_LOGITS = 0.15  # at least, so that a map of tiny effects looks faint


@torch.no_grad()
def concept_saliency(network: HybridCBM, pixels: np.ndarray, *, amp: bool = False) -> np.ndarray:
    """How much each concept's logit falls when a patch of the crop is blurred, in the shape (concepts, rows, columns).

    Occlusion suits any backbone, and one sweep serves every concept. A cube's patches run through all its slices. The
    network must be in evaluation mode. Its 16 bits, with `amp`, suit a map though not a score.
    """
    device, side, depth = network.logit_scale.device, pixels.shape[-1], pixels.shape[:-2]
    image = torch.from_numpy(pixels)[None].to(device)
    blurred = torch.from_numpy(_blurred(pixels))[None].to(device)
    patch = side // 4
    stride = max(1, side // (16 if pixels.size <= _LARGEST_CHEAP_CROP_PIXELS else 8))

    def concept_logits(images: Tensor) -> Tensor:
        return run_network(network, images, amp=amp)[0][:, :-1]

    maps = Occlusion(concept_logits).attribute(
        image,
        sliding_window_shapes=(*depth, patch, patch),
        strides=(*depth, stride, stride),
        baselines=blurred,
        perturbations_per_eval=16,
    )
    in_plane = maps.reshape(len(network.concepts), -1, side, side)[:, 0].cpu().numpy()
    # Captum averages over the patches on each pixel, which pulls every peak towards the edges, where they are fewer.
    patches = np.convolve(np.arange(side - patch + stride) % stride == 0, np.ones(patch))[:side]
    return gaussian_filter(in_plane * np.outer(patches, patches) / patches.max() ** 2, stride / 2, axes=(-2, -1))


def _blurred(pixels: np.ndarray) -> np.ndarray:
    """In the crop's average tint throughout, since a lesion's own would outlast blurring."""
    blurred = gaussian_filter(pixels, pixels.shape[-1] / 8, axes=(-2, -1))
    brightness = blurred.mean(axis=0)
    return (brightness + (blurred - brightness).mean(axis=(-2, -1), keepdims=True)).clip(0, 1)


def saliency_overlay(saliency: np.ndarray) -> str:
    """Orange where the picture speaks for the concept, blue where against, and clear elsewhere."""
    strength = np.abs(saliency) / max(np.abs(saliency).max(), _FULL_COLOR_LOGITS)
    color = np.where(saliency[..., None] > 0, _FOR, _AGAINST)
    return data_uri(Image.fromarray(np.dstack([color, 130 * strength]).astype(np.uint8)), "PNG")
