"""The logits of a lesion from those of its views."""

from collections.abc import Iterable, Sequence

from torch import Tensor

_LEAST_PROBABILITY = 1e-15  # keeps a logit finite


def pool_logits(logits: Tensor, lesions: Iterable[Sequence[int]]) -> Tensor:
    """Give each row of `logits`, of shape (rows, concepts + 1), those of its lesion. `lesions` lists each one's rows.

    Concepts are averaged as probabilities. The diagnosis head is linear in those, so its logit for their mean is the
    mean of its logits, which is also how a black box is pooled.
    """
    pooled = logits.double().clone()
    for rows in map(list, lesions):
        pooled[rows, :-1] = pooled[rows, :-1].sigmoid().mean(dim=0).logit(_LEAST_PROBABILITY)
        pooled[rows, -1] = pooled[rows, -1].mean()
    return pooled
