"""A stock network and its preprocessing as plain data, so that a prediction need not wait for MONAI to import."""

from collections.abc import Mapping
from typing import Any

from cbm_components.data.crops import CTCrop, MammogramCrop, Preprocessing
from cbm_components.model.backbones import create_backbone
from cbm_components.model.network import HybridCBM

_PREPROCESSING: dict[str, type[Preprocessing]] = {kind.modality: kind for kind in (CTCrop, MammogramCrop)}


def blueprint_of(network: HybridCBM, preprocessing: Preprocessing) -> dict[str, Any] | None:
    """What `build` needs besides the rest of the metadata, or None if a config put in parts of its own."""
    is_stock = type(network) is HybridCBM and type(preprocessing) in _PREPROCESSING.values()
    if not (is_stock and network.backbone.created_as):
        return None
    views = {"views": network.views, "turned_views": network.turned_views}
    return {"modality": preprocessing.modality, "backbone": network.backbone.created_as, **views}


def preprocessing_of(training: Mapping[str, Any]) -> Preprocessing:
    return _PREPROCESSING[training["blueprint"]["modality"]](**training["preprocessing"])


def build(training: Mapping[str, Any]) -> tuple[HybridCBM, Preprocessing]:
    """The untrained network and the preprocessing that the `training` section of a bundle's metadata describes."""
    blueprint, preprocessing = training["blueprint"], preprocessing_of(training)
    size, dims = preprocessing.image_size, preprocessing.spatial_dims
    backbone = create_backbone(blueprint["backbone"], image_size=size, spatial_dims=dims, weights="random")
    network = HybridCBM(
        backbone=backbone,
        concepts=training["concepts"],
        method=training["method"],
        views=blueprint["views"],
        turned_views=blueprint["turned_views"],
    )
    return network, preprocessing
