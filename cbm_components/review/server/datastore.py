"""MONAI Label's datastore. Each lesion and each image of a folder is an image, and reviews are its `final` label."""

import math
import time
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn
from zipfile import ZipFile

from fastapi import HTTPException

from cbm_components.data.images import image_files, naming
from cbm_components.data.images.dicom_files import find_dicom_files
from cbm_components.data.reading import position_of
from cbm_components.errors import InputError, NotFoundError
from cbm_components.files import digest, json_text, replacing, write_text
from cbm_components.review.blindness import reveal_readers
from cbm_components.review.server.messages import Label, LabelInfo, parse
from cbm_components.review.server.monai_label import Datastore
from cbm_components.review.workspace import Workspace

FINAL = "final"
# MONAI Label's endpoints hand a datastore no reader, so the request's `client_id` reaches it this way.
ASKING_READER: ContextVar[str | None] = ContextVar("reader", default=None)

_DETACHED = (".mhd", ".nhdr")
_ARCHIVE_SECONDS = 60  # by then its download has opened it


class LesionDatastore(Datastore):
    """Images and labels both go by `case_id`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.cohort, self.annotations = workspace, workspace.cohort, workspace.annotations

    def name(self) -> str:
        return self.cohort.folder.name

    def description(self) -> str:
        return f"The lesions of {self.cohort.data.name}"

    def status(self) -> dict[str, Any]:
        reviewed = len(self.annotations.current)
        return {"total": len(self.cohort.cases()), "completed": reviewed, "label_tags": {FINAL: reviewed}}

    def json(self) -> dict[str, Any]:
        objects = {
            case_id: {
                "image": {"info": self.get_image_info(case_id)},
                "labels": {tag: {"ext": ".json"} for tag in self.get_labels_by_image_id(case_id)},
            }
            for case_id in self.list_images()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def datalist(self) -> list[dict[str, Any]]:
        return [{"image": case_id, "label": case_id} for case_id in self.get_labeled_images()]

    def list_images(self) -> list[str]:
        return [*self.cohort.images, *self.cohort.lesions]

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return list(self.annotations.current)

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [case_id for case_id in self.list_images() if not self.annotations.reviews(case_id)]

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Slicer saves a download under its `name`, and knows its format by that."""
        cohort, row = self.cohort, self.cohort.find(image_id)
        is_zipped = row.image.is_dir() or row.image.suffix.lower() in _DETACHED
        return {
            "name": row.image.name + ".zip" * is_zipped,
            "patient_id": cohort.patient_of(row),
            "role": cohort.roles.get(row.patient_id),
            "no_lesion": image_id in cohort.removed,
            **position_of(row),
        }

    def get_image_uri(self, image_id: str) -> str:
        """The source file, or a zip of a DICOM folder or of a header with its data file."""
        with naming(image := self.cohort.find(image_id).image):
            sources = [image / file.name for file in find_dicom_files(image)] if image.is_dir() else image_files(image)
        if sources == [image]:
            return str(image)
        for earlier in self.workspace.scratch.glob("*.zip"):
            if time.time() - earlier.stat().st_mtime > _ARCHIVE_SECONDS:
                earlier.unlink()
        archive = self.workspace.scratch / f"{digest(str(image))[:16]}.zip"
        with replacing(archive, sync=False) as partial, ZipFile(partial, "w", strict_timestamps=False) as files:
            for file in sources:
                files.write(file, file.relative_to(image) if image.is_dir() else file.name)
        return str(archive)

    def get_image(self, image_id: str, params: Any = None) -> bytes:
        return Path(self.get_image_uri(image_id)).read_bytes()

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return {FINAL: image_id} if self.annotations.reviews(image_id) else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> dict[str, Any]:
        """What training gets, and each reader's current answers."""
        _require_final(label_tag)
        labels = self.annotations.labeled(self.cohort[label_id]).labels
        reveal_readers(self.workspace, label_id, ASKING_READER.get())
        if not (reviews := self.annotations.reviews(label_id)):
            raise NotFoundError(f"{label_id} has no review yet. Save one first.")
        cells = zip(self.cohort.concepts, labels, strict=False)
        return {
            "labels": {name: label for name, label in cells if not math.isnan(label)},
            "readers": {reader: review.answers for reader, review in reviews.items()},
        }

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        label = self.get_label(label_id, label_tag)
        write_text(path := self.workspace.scratch / f"{digest(label)[:16]}.json", json_text(label))
        return str(path)

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        """Every version by every reader. One that is `set_aside` was made of another lesion."""
        _require_final(label_tag)
        reveal_readers(self.workspace, self.cohort[label_id].case_id, ASKING_READER.get())
        history, holds = self.workspace.store.history(label_id), self.cohort.holds
        return {"versions": [{**vars(review), "set_aside": not holds(review.lesion, label_id)} for review in history]}

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        content = Path(label_filename).read_bytes()
        Path(label_filename).unlink()  # MONAI Label leaves its copy behind when a save is refused
        _require_final(label_tag)
        label, info = parse(Label, content, "The label file"), parse(LabelInfo, label_info)
        served = self.workspace.served
        if info.finished:
            self.workspace.study.require_estimate(image_id, label.malignancy)
        self.annotations.save(
            image_id,
            self.annotations.readers.named(info.client_id),
            label.answers,
            blind=info.blind,
            model=info.model or served.id,
            version=info.version,
            term_for=served.model.info.term_for,
            malignancy=label.malignancy,
            comment=label.comment.strip(),
            seconds=info.seconds,
            finished=info.finished,
        )
        return image_id

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        if info.keys() != {"strategy"}:  # MONAI Label's own note of each sample, which the worklist has no use for
            self._refuse()

    def refresh(self) -> None:
        """The data is read once, at the start."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise HTTPException(
            405, "This datastore only adds reviews. Images come from the data; to undo a review, save it empty."
        )

    set_name = set_description = add_image = remove_image = remove_label = _refuse
    update_label_info = get_dataset_archive = _refuse


def _require_final(tag: str) -> None:
    if tag != FINAL:
        raise InputError(f"The tag is {tag!r:.80}. Use {FINAL}; readers are told apart by client_id.")
