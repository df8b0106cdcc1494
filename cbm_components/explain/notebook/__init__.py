"""One lesion's explanation as a notebook shows it."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.errors import InputError
from cbm_components.explain.ready_crop import crop_views
from cbm_components.explain.wording import format_probability, format_signed

if TYPE_CHECKING:
    from cbm_components.explain.explanation import Explanation

_LEAST_FULL_BAR_LOGITS = 1  # so that tiny contributions look tiny


def as_html(explanation: "Explanation") -> str:
    """It has no script, style sheet or id, so two in one page cannot clash."""
    views = None
    if explanation.draw_maps:  # a zero-shot model is not given the crop
        with suppress(InputError):  # the numbers hold though the file has gone
            views = crop_views(explanation.crop)
    contributions = explanation.contributions
    return _template().render(
        explanation=explanation,
        model=explanation.model,
        views=views,
        contributions=contributions,
        full_bar=max([_LEAST_FULL_BAR_LOGITS, *map(abs, contributions.values())]),
        probability=format_probability,
        signed=format_signed,
        notice=RESEARCH_ONLY,
    )


@cache
def _template() -> Template:
    templates = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("card.html")
