"""Which models each experiment needs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from cbm_components.bundle.recipe import PRIOR_SOURCES
from cbm_components.study.spec import Spec

_LOW_UP_TO = 0.2
_FOCUS = 0.1
# Every way in which a prior reaches a hybrid, turned off.
_WITHOUT_PRIOR = {"lambda_d": 0.0, "lambda_r": 0.0, "prior_init": False, "prior_coupling": 0.0}
# How the hybrid's arm changes to leave out its prior, its drawings, or both.
TEACHERS: dict[str, dict[str, Any]] = {
    "neither": {"method": "standard"},
    "prior alone": {"uses_drawings": False},
    "drawings alone": {"uses_prior": False},
    "both": {},
}


@dataclass(frozen=True)
class Arm:
    """One configuration, trained once for each fold. None stands for the recipe's value.

    Attributes:
        draw: Which draw of annotated patients, from 0.
        uses_drawings, uses_prior: Whether a hybrid gets that help.
    """

    method: str
    fraction: float
    prior: str = "updated"
    lambda_d: float | None = None
    lambda_r: float | None = None
    prior_init: bool | None = None
    draw: int = 0
    uses_drawings: bool = True
    uses_prior: bool = True

    def options(self, seed: int) -> dict[str, Any]:
        """The bundle's options. Whatever cannot change the model is left out, so that equal runs are found equal."""
        fraction = 0.0 if self.method == "blackbox" else float(self.fraction)
        options: dict[str, Any] = {"method": self.method, "annotation_fraction": fraction}
        if self.draw and 0 < fraction < 1:
            options["annotation_seed"] = seed + self.draw
        if self.method == "hybrid":
            options["prior"] = "data" if self.prior == "annotated" and fraction == 1 else self.prior
            chosen = {"lambda_d": self.lambda_d, "lambda_r": self.lambda_r, "prior_init": self.prior_init}
            options |= {name: value for name, value in chosen.items() if value is not None}
            options |= {} if self.uses_drawings else {"drawings": None}
            options |= {} if self.uses_prior else _WITHOUT_PRIOR
        return options


@dataclass(frozen=True)
class Design:
    """A study's arms, by experiment. An experiment that the study does not ask for has none.

    Attributes:
        unannotated: The fractions at which some fold has no annotation, and so no `annotated` prior.
        annotated_share: Of the training patients, those whom the cohort annotates. A fraction keeps a part of them.
        lambda_d: The one selected on validation, or None for the recipe's.
        start_matters: False if the heads are fitted to convergence, so that a random start would repeat the main arm.
        has_drawings: Whether drawings teach the hybrid any concept.
        needs_annotation: Whether, drawings apart, only annotations can tie the concepts to their names.
    """

    spec: Spec
    unannotated: Collection[float] = (0,)
    annotated_share: float = 1
    lambda_d: float | None = None
    start_matters: bool = True
    has_drawings: bool = False
    needs_annotation: bool = False

    @property
    def low_fractions(self) -> list[float]:
        """The paper's regime of scarce annotation, or else the study's smallest fraction."""
        possible = [fraction for fraction in self.spec.fractions if self._is_possible(self.hybrid(fraction))]
        return [fraction for fraction in possible if fraction * self.annotated_share <= _LOW_UP_TO] or possible[:1]

    @property
    def focus(self) -> Arm | None:
        """The model to examine concept by concept: the hybrid nearest to 10% annotated, as in the paper's Table 2."""

        def distance(arm: Arm) -> tuple[bool, bool, float]:
            return arm.method != "hybrid", not arm.fraction, abs(arm.fraction * self.annotated_share - _FOCUS)

        return min((arm for arm in self.curves.values() if arm.method != "blackbox"), key=distance, default=None)

    def hybrid(self, fraction: float) -> Arm:
        return Arm("hybrid", fraction, self.spec.prior, self.lambda_d)

    @property
    def curves(self) -> dict[tuple[str, float], Arm]:
        grid = product(self.spec.methods, self.spec.fractions)
        return self._of("curves", {(method, f): replace(self.hybrid(f), method=method) for method, f in grid})

    @property
    def drawings(self) -> dict[tuple[str, float], Arm]:
        """What the drawings and the prior are each worth. Every study asks that at its focus."""
        focus = self.focus
        if not (self.has_drawings and focus and focus.method == "hybrid"):
            return {}
        fractions = self.spec.fractions if "drawings" in self.spec.experiments else [focus.fraction]
        grid = product(fractions, TEACHERS)
        return self._of("curves", {(name, f): replace(self.hybrid(f), **TEACHERS[name]) for f, name in grid})

    @property
    def sweep(self) -> dict[tuple[str, float, float], Arm]:
        grid = product(dict.fromkeys([self.spec.prior, "manual"]), self.spec.sweep_lambda_d, self.spec.fractions)
        return self._of("sweep", {(prior, weight, f): Arm("hybrid", f, prior, weight) for prior, weight, f in grid})

    @property
    def selection(self) -> list[Arm]:
        """The part of the sweep that selects `lambda_d`, and so trains first."""
        low = self.low_fractions
        return [arm for arm in self.sweep.values() if arm.prior == self.spec.prior and arm.fraction in low]

    @property
    def priors(self) -> dict[tuple[str, float], Arm]:
        """With no drawings, and at the recipe's `lambda_d`, since selecting one reads every validation label."""
        grid = product(PRIOR_SOURCES, self.spec.fractions)
        hybrids = {(prior, f): Arm("hybrid", f, prior, uses_drawings=False) for prior, f in grid}
        return self._of("priors", hybrids | {("none", f): Arm("standard", f) for f in self.spec.fractions})

    @property
    def ablations(self) -> dict[tuple[str, float], Arm]:
        variants: dict[str, dict[str, Any]] = {
            "main": {},
            "no distribution loss": {"lambda_d": 0.0},
            "random start": {"prior_init": False},
            "no anchor": {"lambda_r": 0.0},
            "standard CBM": {"method": "standard"},
        }
        grid = product(variants, self.low_fractions)
        return self._of("ablations", {(name, f): replace(self.hybrid(f), **variants[name]) for name, f in grid})

    @property
    def drift(self) -> dict[str, Arm]:
        main = self.hybrid(0)
        variants = {
            "prior start, anchor": main,
            "prior start, no anchor": replace(main, lambda_r=0.0),
            "manual start, anchor": replace(main, prior="manual"),
            "random start": replace(main, prior_init=False),
        }
        return self._of("drift", variants)

    @property
    def draws(self) -> dict[tuple[str, float, int], Arm]:
        """Other annotated patients, at the focus, with the folds and the test split unchanged."""
        fraction = self.focus.fraction if self.focus else 0
        arms = [arm for arm in self.curves.values() if arm.fraction == fraction and arm.method != "blackbox"]
        grid = product(arms if 0 < fraction < 1 else [], range(self.spec.draws))
        return self._of("draws", {(arm.method, fraction, draw): replace(arm, draw=draw) for arm, draw in grid})

    @property
    def arms(self) -> list[Arm]:
        """Every arm once, the main curves first."""
        experiments = (*self.spec.experiments, "drawings")
        return list(dict.fromkeys(arm for name in experiments for arm in getattr(self, name).values()))

    def _of(self, experiment: str, arms: Mapping[Any, Arm]) -> dict[Any, Arm]:
        is_wanted = experiment in self.spec.experiments
        return {key: arm for key, arm in arms.items() if is_wanted and self._is_possible(arm)}

    def _is_possible(self, arm: Arm) -> bool:
        if arm.method != "hybrid":
            return True
        if arm.prior_init is False and not self.start_matters:
            return False
        if arm.prior == "data":  # where it is the study's own, its refusal says what to do
            return 1 not in self.unannotated or self.spec.prior == "data"
        is_drawn = self.has_drawings and arm.uses_drawings
        counts = arm.prior == "annotated" or (arm.prior == "updated" and self.needs_annotation and not is_drawn)
        return not (counts and arm.fraction in self.unannotated)
