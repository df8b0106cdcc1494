"""One explanation from several views of a lesion."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

from cbm_components.data.views import MOST_VIEWS
from cbm_components.errors import InputError

if TYPE_CHECKING:
    from cbm_components.explain.explanation import Explanation


def pool_views(explanations: Sequence["Explanation"]) -> "Explanation":
    """The first, with the mean concepts of all. Its name, position, crop and maps stay its own."""
    if not all(isinstance(one, type(explanations[0])) for one in explanations):
        raise InputError("Only explanations can be pooled. Give what model.explain returned for each view.")
    if corrected := [one.case_id for one in explanations if one.corrections]:
        raise InputError(f"{corrected[0]!r} has corrections. Pool the views first, and then correct the lesion.")
    own, *others = views = list({id(view): view for one in explanations for view in one.views or [one]}.values())
    if strangers := [view.case_id for view in others if (view.model, view.weights) != (own.model, own.weights)]:
        raise InputError(f"{own.case_id!r} and {strangers[0]!r} come from different models. Explain both with one.")
    if len(views) > MOST_VIEWS:
        raise InputError(f"These are {len(views)} views, over the limit of {MOST_VIEWS} for one lesion. Give fewer.")
    if not others:
        return explanations[0]
    return replace(
        own,
        predicted={name: fmean(view.predicted[name] for view in views) for name in own.predicted},
        # A black box's baseline is its whole logit.
        baseline=own.baseline if own.predicted else fmean(view.baseline for view in views),
        warnings=_of_all(own.warnings, (view.warnings for view in others)),
        notes=_of_all(own.notes, (view.notes for view in others)),
        views=tuple(views),
    )


def _of_all(own: Sequence[str], others: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return (*own, *dict.fromkeys(f"In another view: {remark}" for remarks in others for remark in remarks))
