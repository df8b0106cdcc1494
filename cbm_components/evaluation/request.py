"""What a user asks of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cbm_components.errors import InputError, did_you_mean
from cbm_components.spelling import command_line

UNITS = ("lesion", "patient")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `cbm evaluate`. With no `data`, the cohort's manifest is not at hand."""

    model: str
    data: str | None = None
    out: str | None = None
    split: str | None = None
    by: Sequence[str] = ()
    per: str = "lesion"
    compare: str | None = None
    pixel_mm: float | None = None
    allow_flagged: bool = False
    overwrite: bool = False
    recalibrate_to: str | None = None
    label_meaning: str | None = None

    def __post_init__(self) -> None:
        if self.per not in UNITS:
            raise InputError(f"--per is {self.per!r}. {did_you_mean(str(self.per), UNITS)}")
        if self.columns and not self.data:
            raise InputError("--by and --compare name columns of a manifest. Give it as --dataset_dir.")
        if self.recalibrate_to and Path(self.recalibrate_to).exists():
            raise InputError(
                f"--recalibrate_to {self.recalibrate_to} exists. Give a new folder; the bundle is copied there."
            )
        if (
            self.recalibrate_to
            and self.out
            and Path(self.out).resolve().is_relative_to(Path(self.recalibrate_to).resolve())
        ):
            raise InputError(f"--recalibrate_to {self.recalibrate_to} would hold the results too. Give another folder.")
        if self.label_meaning and not self.recalibrate_to:
            raise InputError("--cohort_label_meaning is for a recalibration. Add --recalibrate_to, or drop it.")

    @property
    def columns(self) -> list[str]:
        return [*self.by, *([] if self.compare is None else [self.compare])]

    @property
    def recalibration_command(self) -> str:
        """This evaluation again, with a recalibrated copy of the model beside its results."""
        out = self.out or "OUT"
        options = [
            ("split", self.split),
            *(("by", column) for column in self.by),
            ("per", self.per if self.per != UNITS[0] else None),
            ("compare", self.compare),
            ("pixel_mm", self.pixel_mm),
            ("allow_flagged", "true" if self.allow_flagged else None),
            ("overwrite", "true"),
            ("recalibrate_to", Path(out, "recalibrated")),
        ]
        words = [word for name, value in options if value is not None for word in (f"--{name}", str(value))]
        return command_line(["cbm", "evaluate", self.model, self.data or "DATA", out, *words])


def column_names(given: object) -> list[str]:
    """MONAI's command line gives a number for a name such as 2024, and a tuple for `site,density`."""
    names = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(map(str, names)))
