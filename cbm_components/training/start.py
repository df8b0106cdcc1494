"""Where training starts from: the backbone's weights or a trained model, a sound cohort, and the prior."""

import logging
from collections.abc import Collection
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn

from cbm_components.bundle.configs import Settings, prior_file
from cbm_components.bundle.metadata import MANUAL_PRIOR, MODEL
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.flags import check_flags, spread_sample
from cbm_components.data.leakage import EMPTY_RECORD, LeakageRecord
from cbm_components.data.modalities import Modality
from cbm_components.data.partition import Partition
from cbm_components.errors import InputError
from cbm_components.explain.model import Model
from cbm_components.model.network import HybridCBM
from cbm_components.model.priors import ConceptPrior, read_partial_prior, read_prior
from cbm_components.model.weights import load_strictly, read_tensors
from cbm_components.training.drawn import apply_changes, drawn_start
from cbm_components.training.predictions import Predictions

_LESIONS_SHOWN_TO_THE_START = 100
_SURELY_SWAPPED = 1e-4

logger = logging.getLogger(__name__)


def start_network(network: HybridCBM, preprocessing: Modality, settings: Settings) -> HybridCBM:
    """Give the network its starting weights. This is apart from building it, which must need no download."""
    recipe, head = settings.recipe, network.diagnosis_head
    # With the fold in the seed, fold models do not share their random signs, which with few annotations decide a
    # standard CBM's concepts.
    random = np.random.default_rng([recipe.seed, recipe.fold])
    drawn = random.uniform(-1, 1, head.in_features + 1) / head.in_features**0.5
    network.start_diagnosis_head(torch.from_numpy(drawn[:-1]), drawn[-1])
    if recipe.fit_heads or recipe.frozen:  # the fit shrinks towards the start
        network.zero_first_head()
    has_backbone = any(True for _ in network.backbone.parameters())
    if recipe.init_from:
        source = TrainedBundle(recipe.init_from)
        tensors = read_tensors(source.root / MODEL)
        if has_backbone:
            _take_backbone(network, preprocessing, source, tensors)
        if recipe.fit_heads or not recipe.frozen:
            _take_heads(network, source, tensors)
    elif has_backbone:
        network.backbone.load_weights(recipe.weights)
        if drawn := drawn_start(settings):
            apply_changes(network.backbone, drawn.changes)
    return network.to(settings.local.device)


def leakage_record_of(init_from: str | None) -> LeakageRecord:
    """The lesions that trained or validated the starting model, as far as it records them."""
    return TrainedBundle(init_from).leakage_record() if init_from else EMPTY_RECORD


def check_cohort(cohort: LesionDataset, preprocessing: Modality, settings: Settings) -> None:
    """List the flagged lesions, and refuse a cohort with too many. A starting model judges a sample too."""
    check_flags(cohort.warnings, allow_flagged=settings.local.allow_flagged)
    if not (init_from := settings.recipe.init_from) or cohort.features is not None:
        return
    start = Model(init_from, device=settings.local.device)
    if asdict(start.preprocessing) == asdict(preprocessing):  # or else every crop would be strange to it
        sample = cohort.of_rows(spread_sample(range(len(cohort)), _LESIONS_SHOWN_TO_THE_START))
        shown, goes_on = Predictions.of(start.network, sample, "Checking"), settings.local.allow_flagged
        warnings, lesions = shown.flagged_by(start.outliers).dataset.warnings, f"lesions shown to {init_from}"
        check_flags(warnings, allow_flagged=goes_on, calibrated_on=start.info.calibration_lesions, lesions=lesions)
        if shown.chance_of_ranking("less") < _SURELY_SWAPPED and not goes_on:
            raise InputError(
                f"Of the {len(sample)} {lesions}, it scores the benign far above the malignant, so the labels seem "
                "swapped. Check that 1 means malignant. If they are right, pass --allow_flagged true."
            )


def _take_backbone(network: HybridCBM, preprocessing: Modality, source: TrainedBundle, tensors: dict) -> None:
    start = f"--init_from {source.root}"
    remedy = f"Train with its own config: --config_file {source.root / 'configs' / 'train.json'}."
    if (theirs := source.metadata["network_data_format"]["inputs"]["image"]["modality"]) != preprocessing.modality:
        raise InputError(f"{start} reads {theirs}, and this bundle {preprocessing.modality}. {remedy}")
    backbone = {key.removeprefix("backbone."): value for key, value in tensors.items() if key.startswith("backbone.")}
    try:
        load_strictly(network.backbone, backbone, source.root / MODEL)
    except InputError as error:
        raise InputError(f"{start} has another backbone than this config. {remedy}") from error
    network.backbone.is_trained = True
    if (crop := source.training["preprocessing"]) != (ours := preprocessing.as_stored()):
        logger.warning("%s knows crops of %s, so it carries over less well to %s.", start, crop, ours)


@torch.no_grad()
def _take_heads(network: HybridCBM, source: TrainedBundle, tensors: dict) -> None:
    """Take each concept of the same name, and the diagnosis head if all concepts are the same."""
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
        logger.info("These concepts are new to %s, and start afresh: %s.", source.root, ", ".join(new))


def select_prior(
    *,
    source: str,
    partition: Partition,
    method: str = "hybrid",
    bundle_root: str | Path = ".",
    taught: Collection[str] = (),
) -> ConceptPrior | None:
    """The prior of one run. Only the hybrid method has one.

    Args:
        source: `data` counts every concept label of the training patients, hidden ones too, and `annotated` only
            the visible ones. `manual` reads the bundle's `manual_prior.yaml`, and `updated` moves that towards
            the visible labels. Anything else is such a file's path.
        partition: The run's patients.
        method: The network's method.
        bundle_root: The bundle whose manual prior is meant.
        taught: The concepts that drawings or a starting model tie to their names, with or without a prior.
    """
    train = partition.train
    if method == "standard" and not train.is_annotated.any():
        logger.warning("With no annotation and no prior, nothing ties a standard CBM's concepts to their names.")
    if method != "hybrid":
        return None
    if path := prior_file(source, bundle_root):
        return read_prior(path, train.concepts, train.base_rate)
    if source == "updated":
        return _updated_prior(Path(bundle_root) / MANUAL_PRIOR, train, taught)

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


def _updated_prior(path: Path, train: LesionDataset, taught: Collection[str]) -> ConceptPrior:
    stated = read_partial_prior(path, train.concepts)
    prior = ConceptPrior.updated(stated, train.labels, train.concepts)
    unstated, unknown = (
        list(compress(train.concepts, shares[0].isnan().tolist())) for shares in (stated, prior.prevalence)
    )
    unlearned = [name for name in unknown if name not in taught]
    remedy = f"Annotate some lesions, or give each concept's share of benign and of malignant lesions in {path}."
    if len(unlearned) == len(train.concepts):
        raise InputError(f"No training patient has a concept annotation, and there is no manual prior. {remedy}")
    if unlearned:
        logger.warning("Nothing ties these concepts to their names: %s. %s", ", ".join(unlearned), remedy)
    if others := [name for name in unstated if name not in unlearned]:
        logger.info("%s states no prior for %s, so only their annotations are counted.", path, ", ".join(others))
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
