"""The concept bottleneck network."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbm_components.errors import InputError, did_you_mean
from cbm_components.model.backbones import Backbone
from cbm_components.model.backbones.base import ModuleBackbone

METHODS = ("hybrid", "standard", "blackbox")
VIEWS = (1, 2, 4)


class HybridCBM(nn.Module):
    """Backbone, dropout, a linear concept head with sigmoids, and a linear diagnosis head on those alone.

    The output is one tensor of shape (batch, concepts + 1): the concept logits, then the malignancy logit.

    Args:
        backbone: One of `create_backbone`, or any module that maps images to features, such as a network of
            `monai.networks.nets`. With `nn.Identity()` this is the heads alone, for features computed earlier.
        num_features: How many such a module gives, if a trial image cannot tell.
        concepts: The concept names, in output order.
        method: `hybrid` and `standard` are the same network and differ in training. `blackbox` has no concepts:
            its diagnosis head reads the features, and the output is the malignancy logit alone.
        dropout: The share of features dropped in training.
        views: How many mirror images are averaged in evaluation mode. Their concept probabilities are averaged
            before the one diagnosis head, so the diagnosis stays a function of the concepts shown.
        turned_views: Whether the views are quarter turns instead. They differ more to a network that was pretrained
            on mirrored photographs, so their mean is steadier.
        turns_freely: False for images that have an up and a down. Their only other view swaps left and right, so there
            are two views at most, and none is turned.
        training: The mode that it starts in. `monai.bundle.load` sets none, so the bundles start it in evaluation
            mode; MONAI's trainer switches it.
    """

    __jit_unused_properties__ = ("first_head",)

    initial_weight: Tensor
    concept_mean: Tensor
    logit_scale: Tensor
    logit_shift: Tensor

    def __init__(
        self,
        *,
        backbone: nn.Module,
        concepts: Sequence[str],
        num_features: int | None = None,
        method: str = "hybrid",
        dropout: float = 0.5,
        views: int = 1,
        turned_views: bool = False,
        turns_freely: bool = True,
        training: bool = True,
    ) -> None:
        super().__init__()
        if views not in VIEWS:
            raise InputError(f"views is {views!r}. Use 1, 2 or 4.")
        if method not in METHODS:
            raise InputError(f"method is {method!r}. {did_you_mean(method, METHODS)}")
        backbone = backbone if isinstance(backbone, Backbone) else ModuleBackbone(backbone, num_features)
        self.method = method
        self.has_concepts = method != "blackbox"
        self.concepts = list(concepts) if self.has_concepts else []
        self.views = views if turns_freely else min(views, 2)
        self.turned_views = turned_views and turns_freely
        width = len(concepts) if self.has_concepts else backbone.num_features

        self.backbone = backbone
        self.dropout = nn.Dropout(dropout)
        self.concept_head = nn.Linear(backbone.num_features, width) if self.has_concepts else nn.Identity()
        self.diagnosis_head = nn.Linear(width, 1)
        # Buffers, so that a bare state dict is the whole model.
        self.register_buffer("initial_weight", self.diagnosis_head.weight.detach()[0].clone())
        self.register_buffer("concept_mean", torch.full((len(self.concepts),), 0.5))
        self.register_buffer("logit_scale", torch.tensor(1.0))
        self.register_buffer("logit_shift", torch.tensor(0.0))
        self.train(training)

    def forward(self, image: Tensor) -> Tensor:
        """Map images of shape (batch, channels, *spatial), scaled to [0, 1], to logits."""
        return self.classify(self.embed(image))

    def embed(self, image: Tensor) -> Tensor:
        """The backbone's features, of shape (batch, views, features). Features already computed pass through."""
        if image.dim() == 3:
            return image
        views = [image]
        if not self.training:
            mirrors = [[-1], [-2], [-2, -1]]
            for turns in range(1, self.views):
                views.append(image.rot90(turns, [-2, -1]) if self.turned_views else image.flip(mirrors[turns - 1]))
        return self.encode(torch.stack(views, dim=1).flatten(0, 1)).unflatten(0, (-1, len(views)))

    def encode(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def described(self, features: Tensor) -> Tensor:
        """The part of `embed`'s output that the model's reference describes."""
        return features

    def classify(self, features: Tensor) -> Tensor:
        """Map the output of `embed` to logits."""
        features = self.dropout(features)
        if not self.has_concepts:
            return self.diagnose(features.mean(dim=1))
        return self.pool(self.concept_head(features))

    def pool(self, by_view: Tensor) -> Tensor:
        """Map concept logits of shape (batch, views, concepts) to the output."""
        # The logit of the views' mean probability, without a probability ever rounding to 0 or 1.
        # ONNX would compute logsigmoid as log(sigmoid), which does round.
        logits = (-F.softplus(-by_view)).logsumexp(dim=1) - (-F.softplus(by_view)).logsumexp(dim=1)
        return torch.cat([logits, self.diagnose(logits.sigmoid())], dim=1)

    def diagnose(self, concepts: Tensor) -> Tensor:
        """Map concept probabilities of shape (batch, concepts) to malignancy logits of shape (batch, 1)."""
        return self.logit_scale * self.diagnosis_head(concepts) + self.logit_shift

    @property
    def first_head(self) -> nn.Linear:
        """The head that reads the features."""
        return self.concept_head if isinstance(self.concept_head, nn.Linear) else self.diagnosis_head

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.concept_head.parameters(), *self.diagnosis_head.parameters()]

    @torch.no_grad()
    def zero_first_head(self) -> None:
        """Random weights on hundreds of features are noise that a few annotations never train away."""
        for parameter in self.first_head.parameters():
            parameter.zero_()
        self.initial_weight.copy_(self.diagnosis_head.weight[0])

    def parameter_groups(
        self, head_learning_rate: float, prior_init: bool = True, diagnosis_learning_rate: float | None = None
    ) -> list[dict[str, Any]]:
        """For an optimizer. A head that starts at random gets its own rate, since it has further to go.

        Args:
            head_learning_rate: That rate.
            prior_init: Whether a hybrid's diagnosis head starts at the prior.
            diagnosis_learning_rate: If given, the rate of the head on the concepts, however it starts. It then has no
                weight decay, which at a high rate would erase the prior.
        """
        informed, at_random = list(self.backbone.parameters()), list(self.concept_head.parameters())
        groups: list[dict[str, Any]] = [{"params": informed}, {"params": at_random, "lr": head_learning_rate}]
        diagnosis = list(self.diagnosis_head.parameters())
        if diagnosis_learning_rate and self.has_concepts:
            return [*groups, {"params": diagnosis, "lr": diagnosis_learning_rate, "weight_decay": 0}]
        (informed if self.method == "hybrid" and prior_init else at_random).extend(diagnosis)
        return groups

    @torch.no_grad()
    def start_diagnosis_head(self, weight: Tensor, bias: float) -> None:
        """Set the diagnosis head, and remember the weights as the point from which drift is measured."""
        self.diagnosis_head.weight[0] = weight
        self.diagnosis_head.bias.fill_(bias)
        self.initial_weight.copy_(weight)
