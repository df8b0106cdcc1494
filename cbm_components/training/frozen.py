"""Training the heads alone, on features that a frozen backbone computes once."""

from dataclasses import replace

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from cbm_components.data.dataset import LesionDataset
from cbm_components.model.device import in_parts
from cbm_components.model.network import HybridCBM
from cbm_components.progress import progress_bar

_BATCH_SIZE = 16
_LEAST_SPREAD = 0.1  # of the mean spread, or a feature that is nearly constant would be blown up into noise
# With centered features the bias alone must reach a rare concept's logit, which at the weights' rate it never would.
_BIAS_SPEED = 100


@torch.no_grad()
def with_features(cohort: LesionDataset, network: HybridCBM) -> LesionDataset:
    """The cohort with every view's features, in float32 so that they are those of a later prediction."""
    if cohort.features is not None:
        return cohort
    device = network.eval().logit_scale.device
    batches = progress_bar("Embedding", cohort.images.split(_BATCH_SIZE), unit="batch")
    return replace(cohort, features=torch.cat([in_parts(network.embed, batch.to(device)).cpu() for batch in batches]))


def freeze_backbone(
    *, network: HybridCBM, cohort: LesionDataset, frozen: bool, fit_heads: bool = False
) -> LesionDataset:
    """What the network trains on: with `frozen`, features in place of crops, so that the backbone never runs again."""
    if not frozen:
        return cohort
    if not fit_heads:  # or else `start_network` has given the head its start
        network.zero_first_head()
    return with_features(cohort, network)


def feature_scale(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the spread by which to standardize features of shape (lesions, features)."""
    spread, mean = torch.std_mean(features, dim=0)
    return mean, spread + _LEAST_SPREAD * spread.mean()


class FeatureStandardizer:
    """Standardizes frozen features in training, and at the end folds that into the head, which then takes raw ones.

    The `train.json` of bundles stored by release 0.2 names it. `HeadFitter` does this work in later ones.

    Args:
        network: Whose first head reads the features.
        dataset: The training lesions. If they have no features, this does nothing.
    """

    def __init__(self, *, network: HybridCBM, dataset: LesionDataset) -> None:
        self.network = network
        self.features = dataset.features

    def attach(self, engine: Engine) -> None:
        if self.features is None:
            return
        self.mean, self.spread = feature_scale(self.features.flatten(0, 1).to(self.network.logit_scale.device))
        head = self.network.first_head
        self.hooks = [
            self.network.dropout.register_forward_pre_hook(self._standardize),
            head.register_forward_hook(lambda module, inputs, logits: logits + (_BIAS_SPEED - 1) * head.bias),
        ]
        engine.add_event_handler(Events.COMPLETED, self._fold)

    def _standardize(self, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return (inputs[0] - self.mean) / self.spread

    @torch.no_grad()
    def _fold(self) -> None:
        for hook in self.hooks:
            hook.remove()
        head = self.network.first_head
        head.weight.div_(self.spread)
        head.bias.mul_(_BIAS_SPEED).sub_(head.weight @ self.mean)
