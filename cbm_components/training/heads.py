"""Fitting the heads to convergence on the backbone's features, before or in place of training the backbone."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor

from cbm_components.data.batches import TrainingBatches
from cbm_components.data.dataset import LesionDataset
from cbm_components.model.device import half_precision
from cbm_components.model.inference import infer
from cbm_components.model.losses import HybridCBMLoss
from cbm_components.model.network import HybridCBM
from cbm_components.model.precision import MixedPrecisionInferer
from cbm_components.model.priors import ConceptPrior
from cbm_components.progress import progress_bar

_PASSES = 2
_EMBEDDING_BATCH = 16
_LEAST_SPREAD = 0.1  # of the mean spread, or a feature that is nearly constant would be blown up into noise
_ITERATIONS = 100
_FEATURE_NORM = 10  # so that weights and biases converge at one pace
# Keeps a bias finite when a concept has no positive, and the diagnosis from reading a tiny change in a concept.
_WEAK_PENALTY = 0.1
_DOUBT_PENALTY = 10  # for ignoring a drawing altogether, which the labels of a few lesions can outweigh

logger = logging.getLogger(__name__)


def with_features(cohort: LesionDataset, network: HybridCBM) -> LesionDataset:
    """The cohort with every view's features, in float32 so that they are those of a later prediction."""
    if cohort.features is not None:
        return cohort
    outputs = infer(network, cohort.images, batch_size=_EMBEDDING_BATCH, description="Embedding")
    return replace(cohort, features=outputs.features)


def feature_scale(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the spread by which to standardize features of shape (lesions, features)."""
    spread, mean = torch.std_mean(features, dim=0)
    return mean, spread + _LEAST_SPREAD * spread.mean()


def fit_heads(
    network: HybridCBM,
    loss: HybridCBMLoss,
    features: Tensor,
    labels: Tensor,
    *,
    shrinkage: float,
    coupling: Tensor | None = None,
    drawn_heads: Tensor | None = None,
) -> None:
    """Minimize `loss` over both heads, with a ridge penalty that draws the first head towards where it started.

    Args:
        features: Shape (lesions, features).
        labels: Shape (lesions, concepts + 1).
        shrinkage: The weight of the penalty, against a loss summed over lesions and for features of unit length.
        coupling: A direction among the concepts. The square of its length, below 1, is the share of the penalty that
            is waived when the concepts vary together along it.
        drawn_heads: Shape (concepts, features), for standardized features. Each is added to its head's start, times a
            trust that is fitted too, so that the labels can weaken or reverse a drawing that misleads.
    """
    head, was_training = network.first_head, network.training
    mean, spread = feature_scale(features)
    spread = spread * ((features - mean) / spread).square().sum(dim=1).mean().sqrt().clamp(min=1) / _FEATURE_NORM
    inputs = ((features - mean) / spread)[:, None]
    with torch.no_grad():
        start_bias = head.bias.add_(head.weight @ mean).clone()
        start = head.weight.mul_(spread).clone()
        drawn = torch.zeros_like(start) if drawn_heads is None else _of_unit_spread(drawn_heads.to(start), inputs[:, 0])
        head.weight.add_(drawn)
    doubt = start.new_zeros(len(start), 1, requires_grad=True)
    parameters = [*network.head_parameters(), *[doubt] * (drawn_heads is not None)]
    optimizer = torch.optim.LBFGS(parameters, max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        change = _FEATURE_NORM * (head.weight - start - (1 - doubt) * drawn)
        ridge = change.square().sum() - (0 if coupling is None else (coupling @ change).square().sum())
        others = network.diagnosis_head.parameters() if network.has_concepts else ()
        weak = sum(values.square().sum() for values in (head.bias - start_bias, *others))
        penalty = shrinkage * ridge + _WEAK_PENALTY * weak + _DOUBT_PENALTY * doubt.square().sum()
        total = loss(network.classify(inputs), labels) + penalty / len(labels)
        total.backward()
        return total

    network.eval()
    optimizer.step(objective)
    optimizer.zero_grad()
    network.train(was_training)
    with torch.no_grad():
        head.bias.sub_(head.weight.div_(spread) @ mean)


def _of_unit_spread(heads: Tensor, inputs: Tensor) -> Tensor:
    """Drawn and real features differ in scale, so each head's scores get a spread of one logit in the real cohort."""
    return heads / (inputs @ heads.T).std(dim=0).clamp(min=1e-6)[:, None]


class HeadFitter:
    """Fits the heads when training starts, and then holds them while the epochs train the backbone to suit them.

    A few annotations teach a linear head best when it is strongly shrunk and fitted on all lesions at once. With frozen
    features nothing is left to train, and the run ends there. Attach it after whatever resumes a run.

    Args:
        network: Whose heads are fitted.
        prior: With one, concepts that the prior ties to the diagnosis can share what the diagnoses teach.
        drawn_heads, shrinkage: See `fit_heads`.
        prior_coupling: The share of that penalty that is waived along the prior's diagnosis weights.
        enabled: False leaves the heads to the epochs, unless the features are frozen. So does a random backbone.
        on_features: Is given the training lesions' features that the heads are fitted on.
        on_fit: Is given their logits and labels once the heads are fitted.
    """

    def __init__(
        self,
        *,
        network: HybridCBM,
        prior: ConceptPrior | None = None,
        drawn_heads: Tensor | None = None,
        shrinkage: float = 1.0,
        prior_coupling: float = 0.0,
        enabled: bool = True,
        on_features: Callable[[Tensor], object] | None = None,
        on_fit: Callable[[Tensor, Tensor], object] | None = None,
    ) -> None:
        self.network = network
        self.drawn_heads, self.shrinkage = drawn_heads, shrinkage
        self.enabled, self.on_features, self.on_fit = enabled, on_features, on_fit
        direction = prior and torch.nn.functional.normalize(prior.weight, dim=0).to(network.logit_scale.device)
        self.coupling = None if direction is None else prior_coupling**0.5 * direction

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self)

    def __call__(self, trainer: Any) -> None:
        batches: TrainingBatches = trainer.data_loader
        frozen = batches.dataset.features
        if frozen is None and not (self.enabled and self.network.backbone.is_trained):
            if self.enabled:
                logger.warning("A random backbone needs more --epochs and a higher --learning_rate than a trained one.")
            return
        if not self.network.backbone.is_trained:
            logger.warning("The frozen backbone is random, so the heads have little to read. Pass --frozen false.")
        if trainer.state.iteration == 0:
            features = _embed(self.network, batches, trainer.inferer) if frozen is None else frozen.mean(dim=1)
            loss, labels = trainer.loss_function, batches.dataset.labels
            starts = {"coupling": self.coupling, "drawn_heads": self.drawn_heads}
            fit_heads(self.network, loss, features, labels, shrinkage=self.shrinkage, **starts)
            if self.on_features:
                self.on_features(features)
            if self.on_fit:
                self.on_fit(infer(self.network, features[:, None]).logits.to(labels.device), labels)
        for parameter in self.network.head_parameters():
            parameter.requires_grad_(False)
        if frozen is not None:
            logger.info("The heads are fitted and the backbone is frozen, so no epoch is run.")
            trainer.terminate()


@torch.no_grad()
def _embed(network: HybridCBM, batches: TrainingBatches, inferer: MixedPrecisionInferer) -> Tensor:
    """Each lesion's mean features over a few augmentations, which are what the heads will meet in the epochs."""
    augment, features = batches.augmentation or (lambda images: images), []
    network.eval()
    for images in progress_bar("Embedding", batches.dataset.images.split(batches.batch_size), unit="batch"):
        augmented = [augment(images) for _ in range(_PASSES)]
        with half_precision(images.device, enabled=inferer.amp):
            passes = [network.backbone(batch).float() for batch in augmented]
        features.append(torch.stack(passes).mean(dim=0))
    return torch.cat(features)
