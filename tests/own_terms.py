"""The mass model's concepts under a user's own terms: odd titles, a scattered group, and grades of every kind."""

from cbm_components.bundle.model_info import ModelInfo
from cbm_components.data.terms import Term

GROUP = '<b>Form</b> \\ "größe" {{ 7*7 }} ' + "ä" * 30


def grade(title, *words):
    return Term(title, answers=tuple((word, step / (len(words) - 1)) for step, word in enumerate(words)))


OWN_TERMS = {
    "round": Term("Round <i>", group=GROUP, is_exclusive=True),
    "oval": grade("Rating", *"12345"),
    "lobulated": grade("Clock", *map(str, range(1, 13))),
    "irregular": Term("Irregular", group=GROUP, is_exclusive=True),
    "architectural_distortion": grade("Extent", "none", "mild, focal", "reader's <worst>"),
    "lymph_node": grade("Size", "small", "large"),
    "focal_asymmetric_density": grade("Flow", *"0123"),
    "asymmetric_breast_tissue": Term("Other", group=GROUP, is_exclusive=True),
}


def use_own_terms(monkeypatch):
    shipped = ModelInfo.term_for
    monkeypatch.setattr(ModelInfo, "term_for", lambda info, name: OWN_TERMS.get(name) or shipped(info, name))
