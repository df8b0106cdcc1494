"""Which of a study's models is saved, and how its answer offers them."""

from cbm_components.bundle.metadata import MODEL
from cbm_components.errors import InputError
from cbm_components.reporting.cells import percent
from cbm_components.study.design import Arm, Design
from cbm_components.study.grid import Grid


def chosen_arm(design: Design, method: str | None = None, fraction: float | None = None) -> Arm:
    """A row of the results. What is not given is the focus's."""
    usual = design.focus or next(iter(design.curves.values()))
    method, fraction = method or usual.method, usual.fraction if fraction is None else fraction
    if method not in design.spec.methods:
        raise InputError(f"--method is {method!r}, but the study's methods are {', '.join(design.spec.methods)}.")
    if (method, fraction) not in design.curves:
        known = ", ".join(f"{share:g}" for name, share in design.curves if name == method) or "none"
        raise InputError(f"--fraction is {fraction:g}, but the study's fractions for {method} are {known}.")
    return design.curves[method, fraction]


def lacks_backbones(grid: Grid, arm: Arm) -> bool:
    """Whether its runs tune a backbone and do not keep it."""
    return not grid.config.get("frozen") and any(job.weights != job.folder / MODEL for job in grid.jobs_of(arm))


def name_of(arm: Arm) -> str:
    return "the black box" if arm.method == "blackbox" else f"the {arm.method} CBM at {percent(arm.fraction)}"


def offer(grid: Grid, design: Design) -> str:
    """A paragraph, which the command follows."""
    arm = chosen_arm(design)
    text = f"To use {name_of(arm)}, save its folds as one bundle. Add --method or --fraction for another model."
    if lacks_backbones(grid, arm):
        text += (
            " These runs tuned their backbones and did not keep them, so first set keep_models: true in the study "
            "file. The command then trains that model's folds again."
        )
    return text
