"""The training objective (Equation 2) and its terms.

Every term takes logits and computes in float32. Cells are masked, never selected, so that no step waits for the
device, and a group with no member adds exactly zero.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbm_components.errors import InputError
from cbm_components.model.network import HybridCBM
from cbm_components.model.priors import ConceptPrior

# Stands for log(0), whose gradient would be NaN.
_LOG_NOTHING = -1e30


class DiagnosisLoss(nn.Module):
    """Binary cross-entropy, weighted so that both diagnoses count equally in a cohort with this `base_rate`."""

    def __init__(self, *, base_rate: float = 0.5) -> None:
        super().__init__()
        if not 0 < base_rate < 1:
            raise InputError(f"base_rate is {base_rate}. Give the share of malignant lesions, between 0 and 1.")
        self.malignant_weight = (1 - base_rate) / base_rate

    def forward(self, y_pred: Tensor, y: Tensor, share: Tensor | float = 1.0) -> Tensor:
        """Compare malignancy logits with diagnoses of one shape. Each counts by its `share`, and NaN not at all."""
        share, y = share * y.isfinite(), y.float().nan_to_num()
        weight = share * (1 + (self.malignant_weight - 1) * y)
        return F.binary_cross_entropy_with_logits(y_pred.float(), y, weight=weight)


class ConceptLoss(nn.Module):
    """Binary cross-entropy, averaged over the annotated cells, or with `sum_cells` their sum for the mean lesion."""

    def __init__(self, *, sum_cells: bool = False) -> None:
        super().__init__()
        self.sum_cells = sum_cells

    def forward(self, y_pred: Tensor, y: Tensor) -> Tensor:
        """Compare concept logits with labels, both (batch, concepts). NaN marks a cell that is not annotated."""
        losses = F.binary_cross_entropy_with_logits(y_pred.float(), y.float().nan_to_num(), reduction="none")
        if self.sum_cells:
            return losses.where(y.isfinite(), 0).sum() / len(y)
        return _masked_mean(losses.flatten(), y.isfinite().flatten())


class PriorDistributionLoss(nn.Module):
    """Equation 3: within each diagnosis, the mean prediction for unannotated cells should match the prior.

    Args:
        prevalence: P(concept | diagnosis), of shape (2, concepts), benign first. NaN entries are left out.
        prior: Gives `prevalence` and `trust`. With neither, as in a method that has no prior, the loss is zero.
        sum_cells: Whether each group counts by its cells, for the mean lesion, and not all groups alike.
        trust: With `sum_cells`, what a cell of each group counts, so that a few labels cannot speak for thousands.
    """

    prevalence: Tensor

    def __init__(
        self,
        *,
        prevalence: Tensor | list[list[float]] | None = None,
        prior: ConceptPrior | None = None,
        sum_cells: bool = False,
        trust: Tensor | float = 1.0,
    ) -> None:
        super().__init__()
        self.sum_cells = sum_cells
        self.trust = torch.as_tensor(prior.trust if prior else trust)
        stated = prior.prevalence if prior else [[], []] if prevalence is None else prevalence
        prevalence = torch.as_tensor(stated, dtype=torch.float32)
        if prevalence.ndim != 2 or len(prevalence) != 2 or (prevalence < 0).any() or (prevalence > 1).any():
            raise InputError(f"prevalence is {prevalence.tolist()}. Give two rows of shares, benign then malignant.")
        self.register_buffer("prevalence", prevalence)

    def forward(self, y_pred: Tensor, y: Tensor) -> Tensor:
        """Score a batch.

        Args:
            y_pred: Logits of shape (batch, concepts + 1), as `HybridCBM` returns them. The last is not read.
            y: Labels of the same shape: the concepts, NaN where not annotated, then the diagnosis.
        """
        if (width := self.prevalence.shape[1] + 1) == 1:
            return y_pred.new_zeros(())
        if y_pred.shape != y.shape or y.shape[1] != width:
            raise ValueError(f"y_pred is {tuple(y_pred.shape)} and y is {tuple(y.shape)}; need (batch, {width}).")
        self.prevalence, self.trust = self.prevalence.to(y_pred.device), self.trust.to(y_pred.device)
        logits = y_pred[:, :-1].float()
        in_class = torch.stack([y[:, -1] == 0, y[:, -1] == 1])
        in_group = in_class[:, :, None] & y[:, :-1].isnan()  # (class, batch, concept)
        counts = in_group.sum(dim=1)

        def log_mean_probability(logits: Tensor) -> Tensor:
            return F.logsigmoid(logits).where(in_group, _LOG_NOTHING).logsumexp(dim=1) - counts.clamp(min=1).log()

        target = self.prevalence.nan_to_num()
        losses = -target * log_mean_probability(logits) - (1 - target) * log_mean_probability(-logits)
        scored = (counts > 0) & self.prevalence.isfinite()
        if self.sum_cells:
            return (self.trust * counts * losses.where(scored, 0)).sum() / len(y)
        return _masked_mean(_masked_mean(losses, scored), scored.any(dim=1))


class AnchorLoss(nn.Module):
    """Equation 5: the mean squared distance of the diagnosis weights from the prior's."""

    prior_weight: Tensor

    def __init__(self, *, prior_weight: Tensor | list[float]) -> None:
        super().__init__()
        self.register_buffer("prior_weight", torch.as_tensor(prior_weight, dtype=torch.float32))

    def forward(self, weight: Tensor) -> Tensor:
        self.prior_weight = self.prior_weight.to(weight.device)
        return F.mse_loss(weight.float().flatten(), self.prior_weight)


class HybridCBMLoss(nn.Module):
    """Equation 2. A `standard` network gets only the first two terms, and a `blackbox` only the first.

    Args:
        network: Its method chooses the terms, and its diagnosis weights are what the anchor holds.
        base_rate: The share of malignant lesions in training.
        prior: Needed by a `hybrid` network.
        distribution_loss: Takes logits and labels. By default it is `PriorDistributionLoss` with that prior.
        lambda_c: The weight of the concept loss.
        lambda_d: The weight of the distribution loss.
        lambda_r: The weight of the anchor.
        lambda_t: The weight of a second diagnosis loss, in which annotations take the place of predicted concepts. It
            prepares the diagnosis head for a reader's corrections.
        sum_cells: Whether each cell counts once, by its label or else by the prior, however few are annotated.

    Attributes:
        terms: The unweighted terms of the latest batch, for logging.
    """

    def __init__(
        self,
        *,
        network: HybridCBM,
        base_rate: float,
        prior: ConceptPrior | None = None,
        distribution_loss: nn.Module | None = None,
        lambda_c: float = 1.0,
        lambda_d: float = 1.0,
        lambda_r: float = 0.05,
        lambda_t: float = 0.0,
        sum_cells: bool = False,
    ) -> None:
        super().__init__()
        self.method = network.method
        self.head = network.diagnosis_head
        self.lambdas = {"diagnosis": 1.0, "concept": lambda_c, "distribution": lambda_d, "anchor": lambda_r}
        self.lambdas["corrected"] = lambda_t
        self.diagnosis = DiagnosisLoss(base_rate=base_rate)
        self.concept = ConceptLoss(sum_cells=sum_cells)
        if self.method == "hybrid":
            if prior is None:
                raise InputError("A hybrid network needs a prior. Pass one, or use the standard method.")
            self.distribution = distribution_loss or PriorDistributionLoss(prior=prior, sum_cells=sum_cells)
            self.anchor = AnchorLoss(prior_weight=prior.weight)
        self.terms: dict[str, Tensor] = {}

    def forward(self, y_pred: Tensor, y: Tensor) -> Tensor:
        """Compare the network's logits with labels of shape (batch, concepts + 1); see `PriorDistributionLoss`."""
        terms = {"diagnosis": self.diagnosis(y_pred[:, -1], y[:, -1])}
        if self.method != "blackbox":
            terms["concept"] = self.concept(y_pred[:, :-1], y[:, :-1])
            if self.lambdas["corrected"]:
                terms["corrected"] = self._corrected(y_pred, y)
        if self.method == "hybrid":
            terms["distribution"] = self.distribution(y_pred, y)
            terms["anchor"] = self.anchor(self.head.weight)
        self.terms = {name: term.detach() for name, term in terms.items()}
        return torch.stack([self.lambdas[name] * term for name, term in terms.items()]).sum()

    def _corrected(self, y_pred: Tensor, y: Tensor) -> Tensor:
        is_known = y[:, :-1].isfinite()
        concepts = y[:, :-1].where(is_known, y_pred[:, :-1].float().sigmoid())
        with torch.autocast(y.device.type, enabled=False):
            return self.diagnosis(self.head(concepts)[:, 0], y[:, -1], is_known.float().mean(dim=1))


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean along the last axis of the values that `mask` keeps, or 0 where it keeps none."""
    return values.where(mask, 0).sum(dim=-1) / mask.sum(dim=-1).clamp(min=1)
