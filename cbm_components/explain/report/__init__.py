"""One lesion's explanation as a self-contained HTML page."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cbm_components import __version__
from cbm_components.bundle.model_info import LEAST_POSITIVES, RESEARCH_ONLY, WEAK_AUC, ModelInfo
from cbm_components.data.images import naming
from cbm_components.data.modalities.display import Views
from cbm_components.data.terms import Term
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.maps.concept_map import Missing
from cbm_components.explain.questions import sections
from cbm_components.explain.ready_crop import crop_views
from cbm_components.explain.wording import FLAGGED, format_against, format_probability, format_signed
from cbm_components.files import write_text

HEAD_SCRIPT = Path(__file__).with_name("head.js")  # the review page runs it too
_GRADES = ((0.85, "good"), (WEAK_AUC, "fair"), (0, "poor"))


def write_report(path: Path, explanation: Explanation) -> None:
    write_text(path, lesion_page(explanation))


def lesion_page(explanation: Explanation, index: str | None = None) -> str:
    """`index` is the address of a list that the page leads back to."""
    model, views = explanation.model, explanation.views or [explanation]
    pictures, concepts = list(map(_views, views)), {}
    for name in explanation.predicted:
        maps = [view.concept_maps[name] for view in views]
        overlays = [drawn.overlay() for drawn in maps]
        # Where views differ, "unlikely" could stand beside a pooled probability that is high.
        missing = (
            None if any(overlays) else min((drawn.missing for drawn in maps), key=lambda why: why is Missing.UNLIKELY)
        )
        concepts[name] = {"overlays": overlays, "missing": missing, **_reliability(name, model)}
    reasons = [reason for reason in Missing if any(concept["missing"] is reason for concept in concepts.values())]
    head = {
        "baseline": explanation.baseline,
        "threshold": model.threshold,
        "is_flagged": bool(explanation.warnings),
        "predicted": explanation.predicted,
        "weights": explanation.weights,
        "means": explanation.means,
        "answer_weights": explanation.answer_weights,
        "corrections": explanation.corrections,
        "sections": page_sections(explanation.terms),
    }
    return render(
        "page.html",
        explanation=explanation,
        model=model,
        pictures=pictures,
        concepts=concepts,
        has_maps=bool(concepts) and reasons != [Missing.MODEL],
        reasons=reasons,
        head=head,
        index=index,
        **judged(explanation),
    )


def judged(explanation: Explanation) -> dict[str, str]:
    """The `score` and its `limit` as they are written, and the `verdict`, which a flagged input does not get."""
    score, limit = format_against(explanation.malignancy, explanation.model.threshold)
    if explanation.is_suspicious is None:
        return {"score": format_probability(explanation.malignancy), "limit": limit, "verdict": FLAGGED}
    verdict = "Suspicious" if explanation.is_suspicious else "Below threshold"
    return {"score": score, "limit": limit, "verdict": verdict}


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values, notice=RESEARCH_ONLY, version=__version__)


def page_sections(terms: Mapping[str, Term]) -> list[dict[str, Any]]:
    """The concepts as `head.js` takes them."""
    return [
        {**section._asdict(), "concepts": [{"name": name, **terms[name].for_page()} for name in section.concepts]}
        for section in sections(terms)
    ]


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["probability"] = format_probability
    templates.filters["signed"] = lambda number: format_signed(number).replace("-", "\N{MINUS SIGN}")
    return templates


def _views(explanation: Explanation) -> Views:
    lesion, preprocessing, held = explanation.lesion, explanation.model.preprocessing, explanation.held_crop
    with naming(lesion.image):
        if (image := explanation.open_image()) is None:
            return crop_views(explanation.crop)
        # The caller's array was not copied, so the page could show another image than the one that was scored.
        if held is not None and not np.array_equal(preprocessing.cut(image, lesion).pixels, held):
            raise InputError("has changed since it was explained. Explain it again.")
        return preprocessing.report_views(image, lesion)


def _reliability(concept: str, model: ModelInfo) -> dict[str, str]:
    auc = model.validation.get("concept_aucs", {}).get(concept)
    positives = model.validation.get("concept_positives", {}).get(concept)
    counted = f"{positives} {'of the higher grades' if model.term_for(concept).is_grade else 'positive'}"
    if auc is None:
        return {"grade": "unknown", "evidence": "not scored in validation"}
    if positives is not None and positives < LEAST_POSITIVES:
        return {"grade": "unknown", "evidence": f"AUC {auc:.2f}, but only {counted}"}
    grade = next(word for least, word in _GRADES if round(auc, 2) >= least)  # as it is written
    return {"grade": grade, "evidence": f"AUC {auc:.2f}" + (f", {counted}" if positives else "")}
