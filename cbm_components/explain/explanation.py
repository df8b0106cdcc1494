"""One lesion's diagnosis, taken apart into its concepts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cbm_components.model.network import HybridCBM


@dataclass(frozen=True)
class Explanation:
    """Exact: sigmoid(`baseline` + the sum of `contributions`) = `malignancy`.

    Attributes:
        malignancy: A probability.
        concepts: Each concept's probability.
        contributions: Each concept's weight x (its probability - its training mean), in logits.
        baseline: The logit of a lesion with every concept at its training mean.
    """

    malignancy: float
    concepts: dict[str, float]
    contributions: dict[str, float]
    baseline: float

    def __str__(self) -> str:
        width = max(map(len, self.concepts))
        lines = [f"{'concept':<{width}}  probability  contribution"]
        for name, share in sorted(self.contributions.items(), key=lambda item: -abs(item[1])):
            bar = ("+" if share > 0 else "-") * min(round(4 * abs(share)), 30)
            lines.append(f"{name:<{width}}  {self.concepts[name]:>11.2f}  {share:>+12.2f}  {bar}".rstrip())
        lines.append(f"{'baseline':<{width}}  {'':>11}  {self.baseline:>+12.2f}")
        lines.append(f"{'malignancy':<{width}}  {self.malignancy:>11.2f}")
        return "\n".join(lines)


@torch.no_grad()
def explain(network: HybridCBM, concepts: Tensor) -> Explanation:
    """Explain the diagnosis that follows from one lesion's concept probabilities."""
    contributions = network.logit_scale * network.diagnosis_head.weight[0] * (concepts - network.concept_mean)
    return Explanation(
        malignancy=float(network.diagnose(concepts).sigmoid()),
        concepts=dict(zip(network.concepts, concepts.tolist(), strict=True)),
        contributions=dict(zip(network.concepts, contributions.tolist(), strict=True)),
        baseline=float(network.diagnose(network.concept_mean)),
    )
