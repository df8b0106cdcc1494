"""Teaching one pass what the mean of many views would give."""

from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines.utils import IterationEvents
from torch import Tensor, nn

from cbm_components.training.heads import feature_scale

_NEWEST_SHARE = 0.3  # of a running mean, which so follows the backbone as it learns


class ViewDistiller:
    """Adds a loss that draws the features of each augmented copy towards that lesion's mean over its earlier copies.

    Each epoch turns a lesion another way, so the running mean is a teacher of many views that costs no pass of its own.

    Args:
        backbone: Whose output is read.
        weight: Of that loss, which is the mean squared distance of the standardized features.
    """

    def __init__(self, *, backbone: nn.Module, weight: float) -> None:
        self.backbone, self.weight = backbone, weight
        self.means = self.spread = self._features = torch.empty(0)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._listen)
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add_loss)

    def start(self, features: Tensor) -> None:
        """From every training lesion's features, of shape (lesions, features). Until then it adds nothing."""
        self.means, self.spread = features.clone(), feature_scale(features)[1]

    def _listen(self) -> None:
        """For this step alone, so that no hook stays on a network that is validated, copied or exported."""

        def keep(_: nn.Module, __: Any, features: Tensor) -> None:
            self._features = features.float()
            hook.remove()

        hook = self.backbone.register_forward_hook(keep)

    def _add_loss(self, engine: Any) -> None:
        if not len(self.means):
            return
        output, rows = engine.state.output, engine.state.batch["row"]
        self.means, self.spread = self.means.to(rows.device), self.spread.to(rows.device)
        gaps = self._features - self.means[rows]
        output["loss"] = output["loss"] + self.weight * (gaps / self.spread).square().mean()
        self.means[rows] += _NEWEST_SHARE * gaps.detach()

    def state_dict(self) -> dict[str, Tensor]:
        return {"means": self.means, "spread": self.spread}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.means, self.spread = state["means"], state["spread"]
