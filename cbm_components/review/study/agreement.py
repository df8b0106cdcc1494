"""How far readers agree beyond chance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbm_components.training.statistics import Bootstrap, Estimate

_LEAST_PATIENTS_FOR_AN_INTERVAL = 5


class Rated(NamedTuple):
    """One case, and by reader the index of the level that they chose."""

    patient: str
    levels: Mapping[str, int]


class Agreement(NamedTuple):
    """`weighted` counts a difference by how many levels it spans. `observed` is the share of pairs that agree."""

    method: str
    lesions: int
    readers: int
    observed: float
    kappa: Estimate
    weighted: Estimate


def measure_agreement(cases: Sequence[Rated], level_count: int) -> Agreement | None:
    """Over the cases that two or more have rated: Cohen's kappa if there are two readers in all, or else Fleiss's.

    Where readers differ from case to case, each case counts alike, with the share of its pairs of readers that agree.
    """
    if not (cases := [case for case in cases if len(case.levels) > 1]):
        return None
    readers = sorted({reader for case in cases for reader in case.levels})
    chosen = np.zeros((len(cases), len(readers), level_count))
    for index, case in enumerate(cases):
        chosen[index, [readers.index(reader) for reader in case.levels], list(case.levels.values())] = 1
    patients = [case.patient for case in cases]
    weights = Bootstrap(patients).weights.astype(float)
    weights /= weights.sum(axis=0)
    counts = chosen.sum(axis=1)
    raters = counts.sum(axis=1)
    # Each level's share in each resample. Cohen gives each of the two readers their own, and Fleiss pools them.
    shares = chosen.swapaxes(0, 1) if len(readers) == 2 else [counts / raters[:, None]] * 2
    first, second = (weights.T @ one for one in shares)

    def differences(costs: np.ndarray) -> np.ndarray:
        return ((counts @ costs) * counts).sum(axis=1) / (raters * (raters - 1))

    def kappa(costs: np.ndarray) -> Estimate:
        by_chance = ((first @ costs) * second).sum(axis=1)
        undefined = np.full(len(by_chance), np.nan)
        estimate = Estimate(1 - np.divide(differences(costs) @ weights, by_chance, out=undefined, where=by_chance > 0))
        return estimate if len(set(patients)) >= _LEAST_PATIENTS_FOR_AN_INTERVAL else estimate.without_interval()

    spans = np.abs(np.arange(level_count)[:, None] - np.arange(level_count))
    observed = 1 - float(differences(spans > 0).mean())
    method = "Cohen" if len(readers) == 2 else "Fleiss"
    return Agreement(method, len(cases), len(readers), observed, kappa(spans > 0), kappa(spans))
