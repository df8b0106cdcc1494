"""Fold models as one concept bottleneck network."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cbm_components.model.network import HybridCBM


class FoldEnsemble(HybridCBM):
    """Averages its members' concept probabilities, before one diagnosis head. Black boxes' logits are averaged.

    `backbone` and `first_head` are those of the first member, under the names that they have in a `HybridCBM`. So
    whatever needs a single network, such as a map or a fine-tuning, reads that member.

    Args:
        members: How many there are.
        shares_backbone: Whether all read the same features, which are then computed once.
        options: Those of one member, as `HybridCBM` takes them.
    """

    def __init__(self, *, members: int, shares_backbone: bool, **options: Any) -> None:
        super().__init__(**options)
        self.shares_backbone = shares_backbone
        self.features_of_each = self.backbone.num_features
        self.other_heads = nn.ModuleList(copy.deepcopy(self.first_head) for _ in range(members - 1))
        self.other_backbones = nn.ModuleList(
            copy.deepcopy(self.backbone) for _ in range(1, members) if not shares_backbone
        )
        self.train(self.training)

    def encode(self, images: Tensor) -> Tensor:
        """Each backbone's features, side by side."""
        features = [self.backbone(images)]
        for backbone in self.other_backbones:
            features.append(backbone(images))
        return torch.cat(features, dim=1)

    def described(self, features: Tensor) -> Tensor:
        """The first member's. A reference needs held-out lesions, and every lesion trained some member."""
        return features[..., : self.features_of_each]

    def classify(self, features: Tensor) -> Tensor:
        parts = features.split(self.features_of_each, dim=-1)
        logits = [self.concept_head(parts[0]) if self.has_concepts else self.diagnosis_head(parts[0])]
        for index, head in enumerate(self.other_heads):
            logits.append(head(parts[0 if self.shares_backbone else index + 1]))
        by_view = torch.cat(logits, dim=1)  # every member has as many views, so each counts alike
        if not self.has_concepts:
            return self.logit_scale * by_view.mean(dim=1) + self.logit_shift
        return self.pool(by_view)

    def load_members(self, members: Sequence[Mapping[str, Tensor]]) -> None:
        """From each member's state dict, of which only the first need hold a backbone that is shared.

        The diagnosis head becomes the mean of theirs, and is not calibrated.
        """
        tensors = {**members[0], "logit_scale": torch.tensor(1.0), "logit_shift": torch.tensor(0.0)}
        places = {"concept_head" if self.has_concepts else "diagnosis_head": "other_heads"}
        places |= {} if self.shares_backbone else {"backbone": "other_backbones"}
        for index, member in enumerate(members[1:]):
            for key, value in member.items():
                part, _, name = key.partition(".")
                if part in places:
                    tensors[f"{places[part]}.{index}.{name}"] = value
        for key in ("diagnosis_head.weight", "diagnosis_head.bias", "initial_weight") if self.has_concepts else ():
            tensors[key] = torch.stack([member[key] for member in members]).mean(dim=0)
        self.load_state_dict(tensors)
