"""Where training starts from: the backbone's weights and the prior."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Engine, Events

from cbm_components.bundle.configs import prior_file
from cbm_components.data.crops import Preprocessing
from cbm_components.data.partition import Partition
from cbm_components.errors import InputError
from cbm_components.model.network import HybridCBM
from cbm_components.model.prior_file import read_prior
from cbm_components.model.priors import ConceptPrior
from cbm_components.training.warm_start import warm_start

logger = logging.getLogger(__name__)


def start_network(
    *,
    network: HybridCBM,
    weights: str,
    device: torch.device | str = "cpu",
    head_seed: Sequence[int] = (),
    init_from: str | None = None,
    modality: str = "",
    frozen: bool = False,
    fit_heads: bool = False,
    preprocessing: Preprocessing | None = None,
) -> HybridCBM:
    """Give the network its starting weights. This is apart from building it, which must need no download.

    Args:
        network: As it was built.
        weights: The backbone's; see `Backbone.load_weights`.
        device: Where it trains.
        head_seed: Draws the diagnosis head afresh. With the fold in it, fold models do not share their random signs,
            which with few annotations decide a standard CBM's concepts.
        init_from: A trained bundle to fine-tune. It takes the place of `weights`.
        modality: The kind of image that this run reads, which must be that bundle's.
        frozen: Whether the heads will train on frozen features, and so start afresh unless `fit_heads`.
        fit_heads: Whether `HeadFitter` will fit them. It shrinks towards their start: zero, or else that bundle's.
        preprocessing: This run's, to compare with that bundle's.
    """
    if head_seed:
        head = network.diagnosis_head
        drawn = np.random.default_rng(head_seed).uniform(-1, 1, head.in_features + 1) / head.in_features**0.5
        network.start_diagnosis_head(torch.from_numpy(drawn[:-1]), drawn[-1])
    if fit_heads:
        network.zero_first_head()
    if init_from:
        warm_start(network, init_from, modality, backbone_only=frozen and not fit_heads, preprocessing=preprocessing)
    else:
        network.backbone.load_weights(weights)
    return network.to(device)


def select_prior(
    *, source: str, partition: Partition, method: str = "hybrid", bundle_root: str | Path = "."
) -> ConceptPrior | None:
    """The prior of one run. Only the hybrid method has one.

    Args:
        source: `data` counts every concept label of the training patients, hidden ones too, and `annotated` only
            the visible ones. `manual` reads the bundle's `manual_prior.yaml`. Anything else is such a file's path.
        partition: The run's patients.
        method: The network's method.
        bundle_root: The bundle whose manual prior is meant.
    """
    train = partition.train
    if method == "standard" and not train.is_annotated.any():
        logger.warning("With no annotation and no prior, nothing ties a standard CBM's concepts to their names.")
    if method != "hybrid":
        return None
    if path := prior_file(source, bundle_root):
        return read_prior(path, train.concepts, train.base_rate)

    labels = partition.unhidden_labels if source == "data" else train.labels
    if labels[:, :-1].isnan().all():
        raise InputError(
            f"No training patient has a concept annotation that --prior {source} could count, so a manual prior is "
            f"needed. Pass --prior manual or --prior FILE.yaml, or annotate some of {', '.join(train.concepts)}."
        )
    prior = ConceptPrior.from_labels(labels, train.concepts, source)
    unknown = [name for name, shares in zip(prior.concepts, prior.prevalence.T, strict=True) if shares.isnan().any()]
    if unknown:
        logger.warning(
            "No benign or no malignant training lesion is annotated for %s, so the prior gives that no diagnosis "
            "weight. Annotate it in both, or pass --prior manual.",
            ", ".join(unknown),
        )
    return prior


class PriorInitializationHandler:
    """Starts the diagnosis head at Equation 4, with the base rate's logit as its bias.

    Args:
        network: Whose head is set when the trainer starts.
        prior: With None, as for a standard CBM, the head keeps its random start.
        enabled: False also keeps the random start, for the paper's ablation.
    """

    def __init__(self, *, network: HybridCBM, prior: ConceptPrior | None, enabled: bool = True) -> None:
        if prior and list(prior.concepts) != network.concepts:
            raise InputError(
                f"The prior has the concepts {list(prior.concepts)}, and the network has {network.concepts}. "
                "Give both the same list."
            )
        self.network = network
        self.prior = prior if enabled else None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self)

    def __call__(self, engine: Engine) -> None:
        if self.prior and engine.state.iteration == 0:
            self.network.start_diagnosis_head(self.prior.weight, self.prior.bias)
