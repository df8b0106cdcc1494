"""Everything that one server holds: the lesions, their reviews, the served model and its retraining."""

import re
import shutil
import threading
from pathlib import Path
from typing import Any

from cbm_components.data.flags import check_flags, spread_sample
from cbm_components.data.manifest import BadRow, summarize
from cbm_components.errors import ConflictError, InputError
from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.review.export import export_reviews
from cbm_components.review.retraining import BUNDLE, Retraining, next_number
from cbm_components.review.served import ServedModel
from cbm_components.review.store import STORE, ReviewStore
from cbm_components.review.worklist import Worklist
from cbm_components.training.run_folder import lock_folder

CACHE = ".cbm-cache"
_LESIONS_TRIED_AT_START = 24


def open_cohort(manifest: Path, served: ServedModel, store: Path, pixel_mm: float | None = None) -> Cohort:
    """The lesions, divided as retraining will divide them."""
    bundle = served.model.bundle
    return Cohort(
        manifest,
        served.model.concepts,
        seed=bundle.training["seed"],
        fold=bundle.training["fold"],
        record=bundle.leakage_record(),
        cache=store / CACHE,
        pixel_mm=pixel_mm,
        locate=served.reader.locate,
        task=served.model.info.task,
    )


def export_store(model: str, manifest: Path, store: Path, out: Path, pixel_mm: float | None) -> tuple[str, str]:
    """Export with no server. Returns a summary of the reviews, and the command that trains on them."""
    if not (store / STORE).is_file():
        raise InputError(f"{store} holds no reviews. Give the --store that the server ran with.")
    served = ServedModel(model)
    annotations = Annotations(open_cohort(manifest, served, store, pixel_mm), ReviewStore(store))
    worklist = Worklist(annotations, served, store / CACHE)
    return annotations.summary(), export_reviews(out, annotations, served.model.bundle, worklist.all_warnings)


class Workspace:
    """Serves the retraining of `model` that was last accepted, and holds `folder` against other servers until `close`.

    The arguments are those of `cbm review`, whose `--store` is `folder`.

    Attributes:
        name: The model's, in MONAI Label's API.
        scratch: For files that a response needs, and nothing after it.
    """

    def __init__(
        self,
        model: str | Path,
        manifest: Path,
        folder: Path,
        *,
        epochs: int | None = None,
        pixel_mm: float | None = None,
        allow_flagged: bool = False,
    ) -> None:
        self.folder, self.original = folder.absolute(), ServedModel(model)
        self.name = re.sub(r"[^\w.-]+", "_", self.original.root.resolve().name, flags=re.ASCII)
        self.cohort = open_cohort(manifest, self.original, self.folder, pixel_mm)
        self._check_a_sample(allow_flagged)
        self._folder_lock = lock_folder(self.folder, holder="server", option="--store")
        self.store = ReviewStore(self.folder)
        self.annotations = Annotations(self.cohort, self.store)
        self.retraining = Retraining(self.folder / "retrained", self.annotations, self.original, epochs)
        self.scratch = self.folder / CACHE / "scratch"
        self._lock = threading.Lock()
        accepted = [run for run, is_accepted in self.store.decisions(self.original.id) if is_accepted]
        self._serve(self._open_run(accepted[-1] if accepted else 0))

    def training_status(self, run: int) -> dict[str, Any]:
        """The run's status, and whether it was `accepted`: None until someone decides."""
        return {**self.retraining.status(run), "accepted": dict(self.store.decisions(self.original.id)).get(run)}

    def decide(self, run: int, accept: bool, reader: str) -> None:
        """Serve a finished run from now on, or turn it down. Accepting run 0 goes back to the original model."""
        with self._lock:
            if run and (status := self.retraining.status(run)["status"]) != "DONE":
                raise ConflictError(f"Run {run} has the status {status}. Only a finished run can be decided on.")
            if not accept:
                if run == self.served.run:
                    raise ConflictError(f"Run {run} is being served. Accept another run, or 0 for the original model.")
                self.store.decide(self.original.id, run, False, reader)
                return
            served = self._open_run(run)
            self.store.decide(self.original.id, run, True, reader)
            self.worklist.close()
            self._serve(served)

    def export(self) -> dict[str, str]:
        with self._lock:
            folder = self.folder / "exports" / str(next_number(self.folder / "exports"))
            command = export_reviews(folder, self.annotations, self.original.model.bundle, self.worklist.all_warnings)
        return {"folder": str(folder), "command": command}

    def close(self) -> None:
        self.retraining.cancel()
        self.worklist.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._folder_lock.release()

    def _open_run(self, run: int) -> ServedModel:
        if not run:
            return self.original
        if not (bundle := self.retraining.folder / str(run) / BUNDLE).is_dir():
            raise InputError(f"The accepted model {bundle} is missing. Restore it from a complete copy of its store.")
        return ServedModel(bundle, run)

    def _serve(self, served: ServedModel) -> None:
        self.served, self.worklist = served, Worklist(self.annotations, served, self.folder / CACHE)

    def _check_a_sample(self, allow_flagged: bool) -> None:
        """One bad image must not stop the server, but the wrong model or wrong positions for the manifest should."""
        sample = spread_sample(list(self.cohort.lesions.values()), _LESIONS_TRIED_AT_START)
        results = list(self.original.model.explain_rows(sample))
        if not (warnings := {result.case_id: result.warnings for result in results if not isinstance(result, BadRow)}):
            start = f"The model can read none of the {len(sample)} rows of {self.cohort.manifest} that it tried:"
            raise InputError("\n  ".join([start, *summarize(results)]))
        check_flags(
            warnings,
            allow_flagged=allow_flagged,
            calibrated_on=self.original.model.info.calibration_lesions,
            lesions="sampled lesions",
        )
