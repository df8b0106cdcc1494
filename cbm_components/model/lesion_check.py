"""A small classifier that tells a model's lesions from things that are none. It only warns."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

FOLDS = 4
TRAINED, HELD_OUT, NEGATIVE = range(3)

_HIDDEN = 32
_DECAY = 5e-3
_STEPS = 60
_HELD_OUT_SLACK = 1.3  # they are few, so chance alone moves their share this much


@dataclass(frozen=True)
class LesionCheck:
    """One hidden layer. It joins the nets of all folds, whose own held-out lesions set the `limit`."""

    hidden_weight: Tensor
    hidden_bias: Tensor
    weight: Tensor
    bias: Tensor
    limit: Tensor

    @classmethod
    def fit(cls, inputs: Tensor, roles: Tensor, folds: Tensor, false_alarms: float) -> tuple["LesionCheck", Tensor]:
        """The check, and which rows it doubts when their fold is left out. Of lesions, that is `false_alarms` at most.

        Each row's role is `TRAINED` or `HELD_OUT` for a lesion that the network did or did not learn, or `NEGATIVE`.
        """
        is_negative = roles == NEGATIVE
        mean, spread = inputs.mean(dim=0), inputs.std(dim=0) + 1e-6
        standard, scores, nets = (inputs - mean) / spread, torch.empty(len(inputs)), []
        for fold in range(FOLDS):
            nets.append(_fit_net(standard[folds != fold], is_negative[folds != fold], seed=fold))
            scores[folds == fold] = _score(standard[folds == fold], *nets[-1])
        hidden_weight, hidden_bias, weight, bias = map(torch.cat, zip(*nets, strict=True))
        limit = scores[~is_negative].quantile(1 - false_alarms)
        limit = limit.maximum(scores[roles == HELD_OUT].quantile(1 - _HELD_OUT_SLACK * false_alarms))
        unscaled = hidden_weight / spread
        return cls(unscaled, hidden_bias - unscaled @ mean, weight / FOLDS, bias.mean(), limit), scores > limit

    def doubts(self, inputs: Tensor) -> Tensor:
        return _score(inputs, self.hidden_weight, self.hidden_bias, self.weight, self.bias) > self.limit


def _score(inputs: Tensor, hidden_weight: Tensor, hidden_bias: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(inputs, hidden_weight, hidden_bias)) @ weight + bias


def _fit_net(inputs: Tensor, is_negative: Tensor, seed: int) -> list[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    hidden_weight = torch.randn(_HIDDEN, inputs.shape[1], generator=generator) / (3 * inputs.shape[1]) ** 0.5
    weight = torch.randn(_HIDDEN, generator=generator) / (3 * _HIDDEN) ** 0.5
    net = [part.requires_grad_() for part in (hidden_weight, torch.zeros(_HIDDEN), weight, torch.zeros(1))]
    optimizer = torch.optim.LBFGS(net, max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.binary_cross_entropy_with_logits(_score(inputs, *net), is_negative.float())
        value = value + _DECAY * (hidden_weight.square().sum() + weight.square().sum() / 2)
        value.backward()
        return value

    optimizer.step(loss)
    return [part.detach() for part in net]
