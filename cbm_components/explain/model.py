"""A trained model, ready to explain lesions. `cbm predict` and the bundles' `inference.json` both run this."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from cbm_components.bundle.options import OPTIONS
from cbm_components.bundle.shipped import find_bundle
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.crops import Crop, Preprocessing
from cbm_components.data.manifest import BadRow, Lesion, ManifestRows
from cbm_components.data.positions import ras_hint
from cbm_components.data.reading import LesionReader, bad_image, naming, read_rows
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.screening import find_refusal_among, find_warnings
from cbm_components.explain.single import default_case_id, single_lesion
from cbm_components.model.device import default_device, embed_in_parts
from cbm_components.model.network import HybridCBM

_Cropped = tuple[Lesion, Crop]
_MOST_OPENING_STRAYS = 2


def load_model(model: str | Path, device: str | None = None, *, amp: bool = False) -> "Model":
    """Open `lidc`, `mass`, `calc` or the folder of a trained bundle, by default on the GPU if there is one."""
    if device is not None and not OPTIONS["device"].accepts(device):
        raise InputError(f"The device is {device!r}. Use {OPTIONS['device'].expected}.")
    bundle = TrainedBundle(bundle_root=find_bundle(model))
    network, preprocessing = bundle.build()
    network = bundle.load(network, preprocessing, device or default_device())
    return Model(bundle=bundle, network=network, preprocessing=preprocessing, amp=amp)


class Model:
    """Explains lesions. Make one with `load_model`.

    Args:
        bundle: The trained bundle.
        network: With that bundle's weights, on its device.
        preprocessing: What made its training crops.
        inferer: A MONAI inferer that runs the backbone.
        amp: Whether the backbone runs in 16 bits where the device has them, which moves probabilities a little.

    Attributes:
        weights, means, baseline: The calibrated diagnosis head, as each `Explanation` holds it.
    """

    def __init__(
        self,
        *,
        bundle: TrainedBundle,
        network: HybridCBM,
        preprocessing: Preprocessing,
        inferer: Callable[..., Any] | None = None,
        amp: bool = False,
    ) -> None:
        self.bundle = bundle
        self.network = network
        self.preprocessing = preprocessing
        self.concepts = network.concepts
        self.facts = bundle.facts(preprocessing.modality)
        self._reference = bundle.reference()
        self._embed = partial(inferer, network=network.embed) if inferer else network.embed
        self._amp = amp
        with torch.no_grad():
            weights = (network.logit_scale * network.diagnosis_head.weight[0]).tolist()
            self.weights = dict(zip(self.concepts, weights, strict=network.has_concepts))
            self.means = dict(zip(self.concepts, network.concept_mean.tolist(), strict=True))
            self.baseline = float(network.diagnose(network.concept_mean)) if network.has_concepts else None

    def explain(
        self,
        image: str | Path,
        *,
        at: Sequence[float] | None = None,
        box: Sequence[float] | None = None,
        pixel_mm: float | None = None,
        series_uid: str | None = None,
        case_id: str | None = None,
    ) -> Explanation:
        """Explain one lesion, or raise `InputError`.

        Args:
            image: A DICOM file, folder or zip, or a NIfTI, PNG or JPEG file. With no position, it must be a crop.
            at: For CT, the lesion's center in DICOM patient coordinates (LPS, mm).
            box: For a mammogram, the lesion's left, top, right and bottom in pixels.
            pixel_mm: For a model of specks, the width of a pixel, in place of the file's.
            series_uid: Which series, where `image` holds several that fit.
            case_id: The lesion's name. By default the file's.
        """
        lesion, reader = single_lesion(image, at, box, pixel_mm, series_uid), LesionReader(self.preprocessing)
        with naming(lesion.image):
            crop, opened = reader.crop(lesion), reader.open(lesion.image, series_uid)
            name = case_id or default_case_id(lesion, opened)
        lesion = replace(lesion, case_id=name.encode(errors="replace").decode())  # a file name need not be Unicode
        self.bundle.require_same_kind(lesion.case_id, crop.is_phantom)
        (explanation,) = self._explain_crops(reader, [(lesion, crop)])
        if refusal := find_refusal_among(explanation.warnings):
            raise InputError(f"{lesion.image} {refusal}")
        return explanation

    def crop(
        self,
        image: str | Path,
        *,
        at: Sequence[float] | None = None,
        box: Sequence[float] | None = None,
        pixel_mm: float | None = None,
        series_uid: str | None = None,
    ) -> np.ndarray:
        """What the network is given for that lesion, of shape (1, *spatial). It suits TorchScript and ONNX too."""
        lesion = single_lesion(image, at, box, pixel_mm, series_uid)
        with naming(lesion.image):
            return self.preprocessing(lesion).pixels

    def explain_manifest(self, manifest: str | Path, *, batch_size: int = 32) -> Iterator[Explanation | BadRow]:
        """Explain a manifest's rows in order, holding one batch of crops at a time. A bad row fails alone."""
        return self.explain_rows(ManifestRows(manifest), batch_size=batch_size)

    def explain_rows(
        self, rows: Iterable[Lesion | BadRow], *, batch_size: int = 32, cache_dir: str | Path | None = None
    ) -> Iterator[Explanation | BadRow]:
        reader = LesionReader(self.preprocessing, cache_dir)
        results = self._of_the_right_kind(read_rows(lambda lesion: (lesion, reader.crop(lesion)), rows))
        while batch := list(itertools.islice(results, batch_size)):
            explanations = iter(self._explain_crops(reader, [item for item in batch if not isinstance(item, BadRow)]))
            for item in batch:
                if isinstance(item, BadRow):
                    yield item
                    continue
                explanation = next(explanations)
                refusal = find_refusal_among(explanation.warnings)
                yield bad_image(explanation.lesion, refusal) if refusal else explanation

    def write_report(self, explanation: Explanation, path: str | Path) -> None:
        """Write one self-contained HTML page, in which a reader can correct concepts."""
        from cbm_components.explain.report import write_report  # Captum is slow to import

        write_report(Path(path), explanation, self.network, self.preprocessing)

    def write_dicom_sr(self, explanation: Explanation, path: str | Path) -> None:
        """Write a DICOM structured report (TID 1500) that belongs to the study of the lesion's image."""
        from cbm_components.explain.dicom_sr import write_dicom_sr

        write_dicom_sr(Path(path), explanation)

    def _of_the_right_kind(self, results: Iterable[_Cropped | BadRow]) -> Iterator[_Cropped | BadRow]:
        """A stray phantom among real lesions is a bad row. A manifest that opens with several has the wrong model."""
        strays = 0
        for count, result in enumerate(results, 1):
            try:
                if not isinstance(result, BadRow):
                    self.bundle.require_same_kind(result[0].case_id, result[1].is_phantom)
            except InputError as error:
                if (strays := strays + 1) == count > _MOST_OPENING_STRAYS:
                    raise
                lesion = cast(_Cropped, result)[0]
                result = BadRow(lesion.row, lesion.case_id, f"row {lesion.row}: {error}")
            yield result

    def _ras_hints(self, reader: LesionReader, lesion: Lesion) -> list[str]:
        hint = (
            lesion.center
            and self.facts.modality == "CT"
            and ras_hint(reader.open(lesion.image, lesion.series_uid), lesion.center)
        )
        return [hint] if hint else []

    @torch.inference_mode()
    def _explain_crops(self, reader: LesionReader, batch: Sequence[_Cropped]) -> list[Explanation]:
        if not batch:
            return []
        crops = [crop for _, crop in batch]
        images = torch.from_numpy(np.stack([crop.pixels for crop in crops]))
        features = embed_in_parts(self._embed, images.to(self.network.logit_scale.device), amp=self._amp)
        logits = self.network.classify(features).cpu().double()
        warnings = find_warnings(crops, images, features.mean(dim=1).cpu(), self.preprocessing, self._reference)
        return [
            Explanation(
                case_id=lesion.case_id,
                predicted=dict(zip(self.concepts, row[:-1].sigmoid().tolist(), strict=True)),
                weights=self.weights,
                means=self.means,
                baseline=float(row[-1]) if self.baseline is None else self.baseline,
                model=self.facts,
                lesion=lesion,
                open_image=partial(reader.open, lesion.image, lesion.series_uid),
                warnings=(*found, *self._ras_hints(reader, lesion)) if found else (),
                notes=crop.notes,
            )
            for (lesion, crop), row, found in zip(batch, logits, warnings, strict=True)
        ]
