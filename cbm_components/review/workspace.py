"""Everything that one server holds: the lesions, their reviews, the study, the served model and its retraining."""

import re
import shutil
import threading
from pathlib import Path
from typing import Any

from cbm_components.data.flags import check_flags, spread_sample
from cbm_components.data.manifest import BadRow, summarize
from cbm_components.errors import ConflictError, InputError
from cbm_components.review.annotations import Annotations
from cbm_components.review.cache import CACHE
from cbm_components.review.cohort import Cohort
from cbm_components.review.continuity import require_the_studys_model, tell_of_other_retrainings
from cbm_components.review.evidence import sound_comparison
from cbm_components.review.folder import list_images
from cbm_components.review.places import Places
from cbm_components.review.results import Exported, export_results
from cbm_components.review.retraining import Retraining, accepted_model, next_number, open_run
from cbm_components.review.served import ServedModel
from cbm_components.review.store import STORE, ReviewStore
from cbm_components.review.store.records import Decision
from cbm_components.review.study.assignment import Study
from cbm_components.review.worklist import Worklist
from cbm_components.training.run_folder import lock_folder

EXPORTS = "exports"

_LESIONS_TRIED_AT_START = 24


def open_cohort(data: Path, served: ServedModel, store: Path, pixel_mm: float | None = None) -> Cohort:
    """The lesions of a manifest, divided as retraining will divide them, or the images in a folder."""
    bundle = served.model.bundle
    return Cohort(
        data,
        served.model.concepts,
        seed=bundle.training["seed"],
        fold=bundle.training["fold"],
        record=bundle.leakage_record(),
        cache=store / CACHE,
        pixel_mm=pixel_mm,
        locate=served.reader.locate,
        task=served.model.info.task,
        images=list_images(data, served.model.preprocessing, store / CACHE) if data.is_dir() else (),
    )


def export_store(model: str, data: Path, folder: Path, out: Path, pixel_mm: float | None) -> tuple[str, Exported]:
    """Export with no server, and with no change to the store in `folder`. A summary of its reviews comes first."""
    if not (folder / STORE).is_file():
        raise InputError(f"{folder} holds no reviews. Give the --store that the server ran with.")
    original, store = ServedModel(model), ReviewStore(folder, snapshot=True)
    places = Places(open_cohort(data, original, folder, pixel_mm), store)
    annotations = Annotations(places.cohort, store)
    worklist = Worklist(annotations, accepted_model(store, original), folder / CACHE)
    return _summary(annotations, places), export_results(out, worklist, places, original.model.bundle)


def _summary(annotations: Annotations, places: Places) -> str:
    cohort, count = places.cohort, len(places.cohort.images)
    lines = [f"{cohort.data} holds {count:,} image{'s' * (count > 1)}."] * bool(count) + [annotations.summary()]
    if gone := places.set_aside:
        lines.append(f"warning: the images of {len(gone)} added lesions, such as {min(gone)!r}, are not in the data.")
    return "\n".join(lines)


class Workspace:
    """Serves the retraining of `model` that was last accepted, and holds `folder` against other servers until `close`.

    The arguments are those of `cbm review`, whose `--store` is `folder`. `data` is a manifest, or a folder of images.

    Attributes:
        name: The model's, in MONAI Label's API.
        scratch: For files that a response needs, and nothing after it.
    """

    def __init__(
        self,
        model: str | Path,
        data: Path,
        folder: Path,
        *,
        epochs: int | None = None,
        pixel_mm: float | None = None,
        allow_flagged: bool = False,
    ) -> None:
        self.folder, self.original = folder.absolute(), ServedModel(model)
        self.name = re.sub(r"[^\w.-]+", "_", self.original.root.resolve().name, flags=re.ASCII)
        self.cohort, self.images = open_cohort(data, self.original, self.folder, pixel_mm), self.original.reader
        if self.cohort.lesions:
            self._check_a_sample(allow_flagged)
        self._folder_lock = lock_folder(self.folder, holder="server", option="--store")
        self.store = ReviewStore(self.folder)
        self.places = Places(self.cohort, self.store)
        self.annotations = Annotations(self.cohort, self.store)
        self.study = Study(self.annotations)
        self.retraining = Retraining(self.annotations, self.original, epochs)
        self.scratch = self.folder / CACHE / "scratch"
        self._lock = threading.Lock()
        served = accepted_model(self.store, self.original)
        try:
            require_the_studys_model(self.store, self.study.assignment, served)
        except InputError:
            self._folder_lock.release()
            raise
        tell_of_other_retrainings(self.store, self.original)
        self._serve(served)

    def summary(self) -> str:
        return _summary(self.annotations, self.places)

    def training_status(self, run: int) -> dict[str, Any]:
        """The run's status, and whether it was `accepted`: None until someone decides."""
        status = self.retraining.status(run)
        sound = {"sound_scores": sound_comparison(status["comparison"])} if "comparison" in status else {}
        return {**status, **sound, "accepted": dict(self.store.decisions(self.original.id)).get(run)}

    def start_training(self, reader: str) -> int:
        if not self.served.root.is_dir():  # it was deleted while it was served, so nothing can be compared with it
            self.decide(0, True, reader)
        return self.retraining.start(reader, self.served)

    def decide(self, run: int, accept: bool, reader: str) -> None:
        """Serve a finished run from now on, or turn it down. Accepting run 0 goes back to the original model."""
        with self._lock:
            if run and (status := self.retraining.status(run)["status"]) != "DONE":
                raise ConflictError(f"Run {run} has the status {status}. Only a finished run can be decided on.")
            if not accept and run == self.served.run:
                raise ConflictError(f"Run {run} is being served. Accept another run, or 0 for the original model.")
            if accept and self.study.assignment and run != self.served.run:
                raise ConflictError("A study is running, and all its readers must get one model. End the study first.")
            served = open_run(self.store, self.original, run) if accept else None
            self.store.add(Decision(self.original.id, run, accept, reader))
            if served:
                self.worklist.close()
                self._serve(served)

    def export(self) -> dict[str, Any]:
        with self._lock:
            folder = self.folder / EXPORTS / str(next_number(self.folder / EXPORTS))
            return export_results(folder, self.worklist, self.places, self.original.model.bundle)._asdict()

    def close(self) -> None:
        self.retraining.cancel()
        self.worklist.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._folder_lock.release()

    def _serve(self, served: ServedModel) -> None:
        self.served, self.worklist = served, Worklist(self.annotations, served, self.folder / CACHE)

    def _check_a_sample(self, allow_flagged: bool) -> None:
        """One bad image must not stop the server, but the wrong model or wrong positions for the manifest should."""
        sample = spread_sample(list(self.cohort.lesions.values()), _LESIONS_TRIED_AT_START)
        results = list(self.original.model.explain_rows(sample))
        if not (warnings := {result.case_id: result.warnings for result in results if not isinstance(result, BadRow)}):
            start = f"The model can read none of the {len(sample)} rows of {self.cohort.data} that it tried:"
            raise InputError("\n  ".join([start, *summarize(results)]))
        check_flags(
            warnings,
            allow_flagged=allow_flagged,
            calibrated_on=self.original.model.info.calibration_lesions,
            lesions="sampled lesions",
        )
