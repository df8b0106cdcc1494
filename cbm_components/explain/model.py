"""A trained model, ready to explain lesions. `cbm predict` and the bundles' `inference.json` both run this."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from cbm_components.bundle.model_info import ModelInfo
from cbm_components.bundle.recipe import LocalOptions
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.images import naming
from cbm_components.data.location_arguments import default_case_id
from cbm_components.data.manifest import BadRow, Lesion, ManifestRows
from cbm_components.data.modalities import Crop, Modality
from cbm_components.data.reading import LesionReader, bad_image, read_rows
from cbm_components.errors import InputError
from cbm_components.explain.dataframe import frame_rows, refuse_dataframe, with_predictions
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.given import GivenLesion
from cbm_components.explain.maps.mapper import Mapper
from cbm_components.explain.pooled_rows import explain_lesions, has_views
from cbm_components.explain.ready_crop import ReadyCrop
from cbm_components.model.cores import on_one_thread
from cbm_components.model.device import default_device
from cbm_components.model.inference import Outputs, infer
from cbm_components.model.network import HybridCBM
from cbm_components.model.outliers import TIGHT_BOX, UNFAMILIAR
from cbm_components.progress import progress_bar

_Cropped = tuple[Lesion, Crop]
_MOST_OPENING_STRAYS = 2


def load_model(model: str | Path, device: str | None = None, *, amp: bool = False) -> "Model":
    """Open a shipped model by its name, or the folder of a trained bundle, by default on the GPU if there is one."""
    return Model(model, device=device, amp=amp)


class Model:
    """Explains lesions.

    Args:
        bundle: `lidc`, `mass`, `calc`, `ultrasound` or the folder of a trained bundle.
        network, preprocessing: As a config has built them. By default they are built from the bundle's recipe.
        device: By default the GPU, if there is one.
        inferer: A MONAI inferer that runs the backbone.
        amp: Whether the backbone runs in 16 bits where the device has them, which moves probabilities a little.

    Attributes:
        weights, means, baseline: The calibrated diagnosis head, as each `Explanation` holds it.
    """

    def __init__(
        self,
        bundle: str | Path,
        *,
        network: HybridCBM | None = None,
        preprocessing: Modality | None = None,
        device: torch.device | str | None = None,
        inferer: Callable[..., Any] | None = None,
        amp: bool = False,
    ) -> None:
        device = LocalOptions.check({"device": device}, "load_model").device if device else default_device()
        self.bundle = TrainedBundle(bundle)
        if network is None or preprocessing is None:
            with torch.random.fork_rng([]):  # building draws random weights, which must not move the caller's seed
                network, preprocessing = self.bundle.build()
        self.bundle.load(network, preprocessing)
        self.network, self.preprocessing = network.to(device).eval(), preprocessing
        self.concepts, self.outliers = network.concepts, self.bundle.outliers()
        self.info = ModelInfo.of(self.bundle.metadata, preprocessing, self.bundle.task)
        self._embed = partial(inferer, network=network.embed) if inferer else None
        self._amp = amp
        self.mapper = Mapper(self.network, self.info)
        with torch.no_grad():
            weights = (network.logit_scale * network.diagnosis_head.weight[0]).tolist()
            self.weights = dict(zip(self.concepts, weights, strict=network.has_concepts))
            self.means = dict(zip(self.concepts, network.concept_mean.tolist(), strict=True))
            self.baseline = float(network.diagnose(network.concept_mean)) if network.has_concepts else None

    def explain(
        self,
        image: Any,
        *,
        at: Sequence[float] | None = None,
        box: Sequence[float] | None = None,
        mask: str | Path | None = None,
        mask_label: str | int | None = None,
        affine: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        pixel_mm: float | None = None,
        series_uid: str | None = None,
        cropped: bool = False,
        case_id: str | None = None,
    ) -> Explanation:
        """Explain one lesion, or raise `InputError`.

        Args:
            image: The path of an image file or of a DICOM folder or zip; an array or tensor; an image of Pillow,
                nibabel, SimpleITK or MONAI; or what `crop` returned. With no position, it must be cut to the lesion.
            at: For a scan, the lesion's center in DICOM patient coordinates (LPS, mm), whatever the image's own space.
            box: For a picture, the lesion's left, top, right and bottom in pixels.
            mask: A file that outlines the lesion, in place of `at` or `box`.
            mask_label: Which of the mask's lesions, by its number or its name.
            affine: For an array, the 4 by 4 matrix from its indices to RAS millimeters, as in nibabel.
            spacing: For an array of (slices, rows, columns) with no affine, the millimeters along each of those axes.
            pixel_mm: The width of a pixel, in place of the image's. `calc` needs one.
            series_uid: Which series, where `image` holds several that fit.
            cropped: Whether a plain array is what `crop` returned, as after saving and loading it.
            case_id: The lesion's name. By default the file's.
        """
        given = GivenLesion(image, at, box, mask, mask_label, affine, spacing, pixel_mm, series_uid, cropped)
        location, crop, reader = given.read(self.preprocessing)
        name = case_id or "lesion"
        if given.is_file and not case_id:
            with naming(location.image):
                name = default_case_id(location, reader.open(location.image, location.series_uid))
        lesion = Lesion(**vars(location), case_id=name.encode(errors="replace").decode())  # a file name may be no text
        self.bundle.require_same_kind(lesion.case_id, crop.is_phantom, crop.kind)
        (explanation,) = self._explain_crops(reader, [(lesion, crop)])
        if refusal := self._refusal(explanation):
            raise InputError(f"{lesion.image} {refusal}")
        return explanation if given.is_file else replace(explanation, held_crop=ReadyCrop.of(crop, self.preprocessing))

    def crop(
        self,
        image: Any,
        *,
        at: Sequence[float] | None = None,
        box: Sequence[float] | None = None,
        mask: str | Path | None = None,
        mask_label: str | int | None = None,
        affine: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        pixel_mm: float | None = None,
        series_uid: str | None = None,
        cropped: bool = False,
    ) -> np.ndarray:
        """What the network is given for that lesion, of shape (channels, *spatial), also in TorchScript or ONNX."""
        given = GivenLesion(image, at, box, mask, mask_label, affine, spacing, pixel_mm, series_uid, cropped)
        return ReadyCrop.of(given.read(self.preprocessing).crop, self.preprocessing)

    def explain_manifest(
        self, manifest: str | Path, *, batch_size: int = 32, pixel_mm: float | None = None
    ) -> Iterator[Explanation | BadRow]:
        """Explain a manifest's rows in order, holding one batch of crops at a time. A bad row fails alone.

        Rows of one patient that share a `lesion_id` are views of one lesion, and each gets their pooled concepts.
        """
        refuse_dataframe(manifest)
        rows = ManifestRows(manifest, pixel_mm=pixel_mm, task=self.bundle.task)
        return explain_lesions(partial(self.explain_rows, batch_size=batch_size), rows, self.concepts)

    def explain_dataframe(
        self,
        frame: Any,
        *,
        folder: str | Path = ".",
        prefix: str = "",
        batch_size: int = 32,
        pixel_mm: float | None = None,
    ) -> Any:
        """A copy of a pandas DataFrame with its predictions as more columns. A bad row gets NaN and its `problem`.

        Args:
            frame: With a manifest's columns, of which `case_id` may be left out.
            folder: What the paths in it are relative to.
            prefix: Put before each new column's name.
            batch_size: How many crops are held at a time.
            pixel_mm: For the rows that state none.
        """
        rows = frame_rows(frame, folder, pixel_mm, self.bundle.task)
        results = explain_lesions(partial(self.explain_rows, batch_size=batch_size), rows, self.concepts)
        with progress_bar("Predicting", results, total=len(frame), unit="lesion") as bar:
            return with_predictions(frame, bar, self.concepts, prefix, pooled=has_views(rows, self.concepts))

    def explain_rows(
        self,
        rows: Iterable[Lesion | BadRow],
        *,
        batch_size: int = 32,
        cache_dir: str | Path | None = None,
        reader: LesionReader | None = None,
    ) -> Iterator[Explanation | BadRow]:
        """Each row as a lesion by itself, whatever its `lesion_id`. A `reader` may have its image open already."""
        reader = reader or LesionReader(self.preprocessing, cache_dir)

        def read(lesion: Lesion) -> _Cropped:
            located = reader.locate(lesion)
            return located, reader.crop(located)

        with closing(read_rows(read, rows)) as cropped:  # or after a refusal its threads would go on reading
            results = self._of_the_right_kind(cropped)
            while batch := list(itertools.islice(results, batch_size)):
                explanations = iter(
                    self._explain_crops(reader, [item for item in batch if not isinstance(item, BadRow)])
                )
                for item in batch:
                    if isinstance(item, BadRow):
                        yield item
                        continue
                    explanation = next(explanations)
                    refusal = self._refusal(explanation)
                    yield bad_image(explanation.lesion, refusal) if refusal else explanation

    def write_report(self, explanation: Explanation, path: str | Path) -> None:
        """Write one self-contained HTML page, in which a reader can correct concepts."""
        from cbm_components.explain.report import write_report  # only a page needs Jinja

        write_report(Path(path), explanation)

    def write_dicom_sr(self, explanation: Explanation, path: str | Path) -> None:
        """Write a DICOM structured report (TID 1500) that belongs to the study of the lesion's image."""
        from cbm_components.explain.dicom_sr import write_dicom_sr

        write_dicom_sr(Path(path), explanation)

    def _of_the_right_kind(self, results: Iterable[_Cropped | BadRow]) -> Iterator[_Cropped | BadRow]:
        """A stray image of another kind is a bad row. A manifest that opens with several has the wrong model."""
        strays = 0
        for count, result in enumerate(results, 1):
            try:
                if not isinstance(result, BadRow):
                    self.bundle.require_same_kind(result[0].case_id, result[1].is_phantom, result[1].kind)
            except InputError as error:
                if (strays := strays + 1) == count > _MOST_OPENING_STRAYS:
                    raise
                lesion = cast(_Cropped, result)[0]
                result = BadRow(lesion.row, lesion.case_id, f"row {lesion.row}: {error}")
            yield result

    def _refusal(self, explanation: Explanation) -> str | None:
        refusals = self.preprocessing.refused_if_unfamiliar if UNFAMILIAR in explanation.warnings else {}
        return next(filter(None, map(refusals.get, explanation.warnings)), None)

    def _assess(self, crops: Sequence[Crop]) -> tuple[Outputs, list[tuple[str, ...]]]:
        """The network's outputs, and every reason to distrust each."""
        images = torch.from_numpy(np.stack([crop.pixels for crop in crops]))
        outputs = infer(self.network, images, amp=self._amp, batch_size=len(crops), embed=self._embed)
        with on_one_thread():
            features = outputs.features.mean(dim=1)
            unusual = self.outliers.warnings(images, features) if self.outliers else [[]] * len(crops)
        return outputs, [(*crop.warnings, *found) for crop, found in zip(crops, unusual, strict=True)]

    def _other_reading(self, reader: LesionReader, lesion: Lesion, found: Sequence[str]) -> tuple[str, ...]:
        """A sentence that offers what a flagged position may have meant, if nothing is flagged there."""
        if lesion.box and TIGHT_BOX not in found:  # around normal tissue, a looser box would pass only by chance
            return ()
        with suppress(InputError):
            if other := self.preprocessing.other_reading(reader.open(lesion.image, lesion.series_uid), lesion):
                return () if self._assess([reader.crop(other[0])])[1][0] else (other[1],)
        return ()

    def _explain_crops(self, reader: LesionReader, batch: Sequence[_Cropped]) -> list[Explanation]:
        if not batch:
            return []
        outputs, warnings = self._assess([crop for _, crop in batch])
        return [
            Explanation(
                case_id=lesion.case_id,
                predicted=dict(zip(self.concepts, row[:-1].sigmoid().tolist(), strict=True)),
                weights=self.weights,
                means=self.means,
                baseline=float(row[-1]) if self.baseline is None else self.baseline,
                model=self.info,
                lesion=replace(lesion, looked_at=crop.looked_at or None),
                open_image=partial(reader.open, lesion.image, lesion.series_uid),
                warnings=(*found, *self._other_reading(reader, lesion, found)) if found else (),
                notes=crop.notes,
                features=features.mean(dim=0).numpy(),
                draw_maps=self.mapper.draw,
            )
            for (lesion, crop), row, features, found in zip(
                batch, outputs.logits.double(), outputs.features, warnings, strict=True
            )
        ]
