"""A report as one HTML page that loads nothing else."""

import base64
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cbm_components import __version__
from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.reporting import cells
from cbm_components.training.statistics import Estimate


def render_page(package: str, **values: Any) -> str:
    """Fill the `page.html` of that package, which may import our `parts.html`."""
    loader = ChoiceLoader([PackageLoader(name, ".") for name in (package, __package__)])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.globals |= {"heading": cells.heading, "shown": cells.shown, "percent": cells.percent}
    templates.filters["svg_uri"] = lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    templates.tests["estimate"] = lambda value: isinstance(value, Estimate)
    return templates.get_template("page.html").render(notice=RESEARCH_ONLY, version=__version__, **values)
