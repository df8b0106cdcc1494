"""Keeping what the drawings taught while real lesions tune the backbone."""

from typing import Any

import torch
from ignite.engine import Engine
from monai.engines.utils import IterationEvents
from torch import Tensor

from cbm_components.model.losses import ConceptLoss


class ConceptHolder:
    """Adds a loss that holds each blank cell of a drawn concept near the probability that the fitted heads gave it.

    With few annotations the diagnosis is nearly all that the epochs learn from, and it would bend every concept into
    one more score of malignancy.

    Args:
        weight: Of that loss, which is summed over cells as the concept loss is.
        is_drawn: For each concept, whether it is held.
    """

    def __init__(self, *, weight: float, is_drawn: Tensor) -> None:
        self.weight, self.is_drawn = weight, is_drawn
        self.loss = ConceptLoss(sum_cells=True)
        self.targets = torch.empty(0)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add_loss)

    def hold(self, logits: Tensor, labels: Tensor) -> None:
        """Take the targets from every training lesion's logits and labels, both of shape (lesions, concepts + 1)."""
        is_held = labels[:, :-1].isnan() & self.is_drawn.to(labels.device)
        self.targets = logits[:, :-1].sigmoid().where(is_held, torch.nan)

    def _add_loss(self, engine: Any) -> None:
        output, rows = engine.state.output, engine.state.batch["row"]
        self.targets = self.targets.to(rows.device)
        output["loss"] = output["loss"] + self.weight * self.loss(output["pred"][:, :-1], self.targets[rows])

    def state_dict(self) -> dict[str, Tensor]:
        return {"targets": self.targets}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.targets = state["targets"]
