"""What was learned from drawings alone, and what of it a run can use. `scripts/learn_drawings.py` makes the files."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from cbm_components.bundle.configs import Settings, has_stock_model
from cbm_components.bundle.recipe import Recipe
from cbm_components.bundle.templates import template_config
from cbm_components.data.drawings import SUBJECTS
from cbm_components.data.task.definition import TASK, read_task
from cbm_components.errors import did_you_mean, refuse_all
from cbm_components.model.weights import read_tensors, save_tensors
from cbm_components.spelling import column_key
from cbm_components.validation import NOTHING

_FOLDER = Path(__file__).with_name("drawn_weights")
_RANK = 16
_FACTORS = ("left.", "right.")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DrawnWeights:
    """For one subject's concepts, in its order, and the backbone of its task.

    Attributes:
        frozen_heads: Shape (concepts, features). Each row scores a concept from the published backbone's standardized
            features.
        tuned_heads: The same for the backbone with `changes`.
        changes: What drawings changed in each of the backbone's parameters, as two factors of low rank.
    """

    frozen_heads: Tensor
    tuned_heads: Tensor
    changes: Mapping[str, tuple[Tensor, ...]]

    @classmethod
    def load(cls, subject: str) -> Self:
        tensors = {key: value.float() for key, value in read_tensors(_FOLDER / f"{subject}.pt").items()}
        names = [key.removeprefix(_FACTORS[0]) for key in tensors if key.startswith(_FACTORS[0])]
        changes = {name: tuple(tensors[side + name] for side in _FACTORS) for name in names}
        return cls(tensors["frozen_heads"], tensors["tuned_heads"], changes)

    def save(self, subject: str) -> None:
        factors = {
            side + name: factor.half()
            for name, pair in self.changes.items()
            for side, factor in zip(_FACTORS, pair, strict=True)
        }
        heads = {"frozen_heads": self.frozen_heads, "tuned_heads": self.tuned_heads}
        save_tensors(heads | factors, _FOLDER / f"{subject}.pt")


def low_rank(change: Tensor) -> tuple[Tensor, Tensor]:
    """Two small factors whose product is nearest to the change."""
    left, values, right = torch.linalg.svd(change.reshape(len(change), -1), full_matrices=False)
    return left[:, :_RANK] * values[:_RANK], right[:_RANK]


@torch.no_grad()
def apply_changes(backbone: nn.Module, changes: Mapping[str, tuple[Tensor, ...]]) -> None:
    for name, (left, right) in changes.items():
        parameter = backbone.get_parameter(name)
        parameter.add_((left @ right).view(parameter.shape))


@dataclass(frozen=True)
class DrawnStart:
    """The part of a subject's `DrawnWeights` that one run starts from.

    Attributes:
        drawings: For each of the run's concepts that has one, the drawn concept that teaches it.
        heads: Shape (the run's concepts, features), with zeros for a concept that has no drawing.
    """

    drawings: Mapping[str, str]
    heads: Tensor
    changes: Mapping[str, tuple[Tensor, ...]]


def drawings_used(settings: Settings) -> dict[str, str]:
    """For each concept that a drawing teaches in this run, the drawn concept. No weights are read for it."""
    recipe = settings.recipe
    if not _asks_for_drawings(recipe) or _obstacle(settings):
        return {}
    return _drawings_of(recipe.concepts, str(recipe.drawings), settings.bundle)


def drawn_start(settings: Settings) -> DrawnStart | None:
    """None if the run uses no drawings."""
    if not (drawings := drawings_used(settings)):
        return None
    recipe, subject = settings.recipe, str(settings.recipe.drawings)
    weights, drawn = DrawnWeights.load(subject), SUBJECTS[subject].concepts
    rows = dict(zip(drawn, weights.frozen_heads if recipe.frozen else weights.tuned_heads, strict=True))
    blank = torch.zeros_like(weights.frozen_heads[0])
    heads = torch.stack([rows[drawings[name]] if name in drawings else blank for name in recipe.concepts])
    return DrawnStart(drawings, heads, {} if recipe.frozen else weights.changes)


def announce(start: DrawnStart | None, settings: Settings) -> None:
    """Say which concepts get no help from the drawings that the recipe names, and why."""
    recipe = settings.recipe
    if not _asks_for_drawings(recipe):
        return
    if obstacle := _obstacle(settings):
        logger.warning("No drawings are used, since they need %s.", obstacle)
    elif others := [name for name in recipe.concepts if not start or name not in start.drawings]:
        logger.info("No drawing teaches %s. A concept can name one in %s.", ", ".join(others), TASK.as_posix())


def _asks_for_drawings(recipe: Recipe) -> bool:
    """A standard CBM and a black box never do, since they are the baselines."""
    return bool(recipe.drawings) and recipe.method == "hybrid" and not recipe.init_from


def _drawings_of(concepts: list[str], subject: str, bundle: Path) -> dict[str, str]:
    drawn, task = SUBJECTS[subject].concepts, read_task(bundle)
    problems = [
        f"{name}: the drawings of {subject} show no {drawing!r}. {did_you_mean(drawing, (*drawn, 'none'))}"
        for name, drawing in task.renamed_drawings.items()
        if drawing not in NOTHING and column_key(drawing) not in drawn
    ]
    refuse_all(bundle / TASK, problems)
    named = {name: task.drawing_of(name) for name in concepts}
    return {name: drawing for name, drawing in named.items() if drawing in drawn}


def _obstacle(settings: Settings) -> str:
    """What the drawn weights need and this run lacks."""
    recipe, learned_with = settings.recipe, template_config(str(settings.recipe.drawings), "train.json")
    if (recipe.backbone, recipe.weights) != (learned_with["backbone"], "default"):
        return f"the backbone {learned_with['backbone']} with its default weights"
    if not has_stock_model(settings.config) or settings.config["preprocessing"] != learned_with["preprocessing"]:
        return f"the network and the crop of {recipe.drawings}"
    return "" if recipe.fit_heads or recipe.frozen else "--fit_heads true"
