"""The defaults of the release that began a study, which its folder keeps."""

from typing import Any

from cbm_components.bundle.migration import (
    UNSTATED_CT_UP_TO_FORMAT_5,
    UNSTATED_UP_TO_FORMAT_4,
    UNSTATED_UP_TO_FORMAT_5,
)
from cbm_components.shipped import shipped_bundle
from cbm_components.study.spec import Spec

# A bundle of the user's own has not changed, and neither have `paper.json` and `ultrasound`.
_SHIPPED_UP_TO_FORMAT_5: dict[str, dict[str, Any]] = {
    "lidc": UNSTATED_CT_UP_TO_FORMAT_5,
    "mass": {"image_size": 160},
    "calc": {},
}


def with_defaults_of(format_version: int, spec: Spec) -> Spec:
    """The study as that format's release read it, where its file is silent."""
    earlier: dict[str, Any] = {}
    prior = spec.prior
    if format_version < 5:
        earlier |= UNSTATED_UP_TO_FORMAT_4
        prior = spec.prior if "prior" in spec.model_fields_set else "data"
    for task, changed in _SHIPPED_UP_TO_FORMAT_5.items():
        if format_version < 6 and spec.recipe != "paper" and spec.bundle.resolve() == shipped_bundle(task).resolve():
            earlier |= {"views": 4, **UNSTATED_UP_TO_FORMAT_5, **changed}
    return spec.model_copy(update={"prior": prior, "settings": earlier | spec.settings})
