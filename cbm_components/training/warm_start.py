"""Fine-tuning: a run that starts from a trained bundle."""

import logging
from dataclasses import asdict

import torch
from torch import nn

from cbm_components.bundle.metadata import MODEL
from cbm_components.bundle.shipped import find_bundle
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.crops import Preprocessing
from cbm_components.data.seen import NOTHING_SEEN, SeenLesions
from cbm_components.errors import InputError
from cbm_components.model.network import HybridCBM
from cbm_components.model.weights import load_strictly, read_tensors

logger = logging.getLogger(__name__)


def lesions_seen_by(init_from: str | None) -> SeenLesions:
    """The lesions that trained or validated the starting model, as far as it records them."""
    return TrainedBundle(bundle_root=find_bundle(init_from)).seen_lesions() if init_from else NOTHING_SEEN


@torch.no_grad()
def warm_start(
    network: HybridCBM,
    init_from: str,
    modality: str,
    *,
    backbone_only: bool = False,
    preprocessing: Preprocessing | None = None,
) -> None:
    """Take over the backbone and each concept of the same name, and the diagnosis head if all concepts are the same."""
    source = TrainedBundle(bundle_root=find_bundle(init_from))
    remedy = f"Train with its own config: --config_file {source.root / 'configs' / 'train.json'}."
    if (theirs := source.metadata["network_data_format"]["inputs"]["image"]["modality"]) != modality:
        raise InputError(f"--init_from {init_from} reads {theirs}, and this bundle {modality}. {remedy}")
    tensors = read_tensors(source.root / MODEL)
    backbone = {key.removeprefix("backbone."): value for key, value in tensors.items() if key.startswith("backbone.")}
    try:
        load_strictly(network.backbone, backbone, source.root / MODEL)
    except InputError as error:
        raise InputError(f"--init_from {init_from} has another backbone than this config. {remedy}") from error
    network.backbone.is_trained = True
    if preprocessing and (crop := source.training["preprocessing"]) != asdict(preprocessing):
        logger.warning(
            "%s knows crops of %s, so it carries over less well to %s.", init_from, crop, asdict(preprocessing)
        )
    if backbone_only:
        return

    known = source.training["concepts"]
    if isinstance(network.concept_head, nn.Linear):
        for index, name in enumerate(network.concepts):
            if name in known:
                network.concept_head.weight[index] = tensors["concept_head.weight"][known.index(name)]
                network.concept_head.bias[index] = tensors["concept_head.bias"][known.index(name)]
    if set(known) == set(network.concepts):
        order = [known.index(name) for name in network.concepts] or slice(None)  # a black box's head reads features
        network.start_diagnosis_head(tensors["diagnosis_head.weight"][0, order], float(tensors["diagnosis_head.bias"]))
    if new := [name for name in network.concepts if name not in known]:
        logger.info("These concepts are new to %s, and start afresh: %s.", init_from, ", ".join(new))
