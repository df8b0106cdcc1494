"""Concepts from prompts, and a diagnosis from a standard CBM's frozen head."""

import hashlib
import logging
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from cbm_components import __version__
from cbm_components.bundle.model_info import ModelInfo
from cbm_components.data.images import problem_with
from cbm_components.data.manifest import BadRow, Lesion
from cbm_components.data.reading import bad_image, open_cache
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.model import Model, load_model
from cbm_components.files import digest, file_digest
from cbm_components.model.device import default_device, full_float32
from cbm_components.model.weights import read_tensors, save_tensors
from cbm_components.shipped import shipped_bundle
from cbm_components.vlm.encoder import Encoder
from cbm_components.vlm.presentation import Presentation, Presented
from cbm_components.vlm.prompts import Prompts, closest_prompts, read_prompts
from cbm_components.vlm.published import find_published

_TRAIN_ONE = "Train one with --method standard, and pass its --output_dir."

logger = logging.getLogger(__name__)


class _ZeroShotInfo(ModelInfo):
    @property
    def score_meaning(self) -> str:
        return f"{self.label_meaning} It comes from zero-shot concepts, and is not calibrated."


class ZeroShotModel:
    """The paper's zero-shot reference.

    Args:
        standard_model: The folder of a trained standard CBM, which gives the concepts and the diagnosis head.
        encoder: `mammo_clip_b5`, `mammo_clip_b2` or `ct_clip`. By default the first that reads the CBM's images.
        checkpoint: The encoder's weights, as its authors publish them. By default they are downloaded.
        vocabulary: The `vocab.txt` of the encoder's BERT. By default it is downloaded.
        prompts: A YAML file. By default the bundle's for these concepts.
        presentation: `lesion` or `whole`.
        cache_dir: Where to keep image embeddings for later runs.
        device: Where the encoder runs.
        bundle_root: The zero-shot bundle, by default the shipped one.

    Attributes:
        identity: What a result says of the model that it is about.
    """

    def __init__(
        self,
        *,
        standard_model: str | Path | None,
        encoder: str | None = None,
        checkpoint: str | Path | None = None,
        vocabulary: str | Path | None = None,
        prompts: str | Path | None = None,
        presentation: str = "lesion",
        cache_dir: str | Path | None = None,
        device: torch.device | str | None = None,
        bundle_root: str | Path | None = None,
    ) -> None:
        self.standard = _load_standard(standard_model)
        self.concepts = self.standard.concepts
        # The standard model's answer weights were fitted to its own probabilities, and not to the encoder's.
        replacing: dict[str, Any] = {"answer_weights": dict.fromkeys(self.concepts, 1.0)}
        self.info: ModelInfo = _ZeroShotInfo(**vars(self.standard.info) | replacing)
        modality = self.standard.preprocessing.modality
        published = find_published(encoder, modality)
        self.presentation = Presentation(presentation, modality)
        shipped = Path(bundle_root or shipped_bundle("vlm_zeroshot"), "configs", "prompts")
        prompts = Path(prompts or closest_prompts(shipped, self.concepts, modality))
        phrasings = read_prompts(prompts, self.concepts, modality)

        checkpoint, vocabulary = published.files(checkpoint, vocabulary)
        self.encoder = published.load(checkpoint, vocabulary).to(device or default_device())
        self._directions = concept_directions(self.encoder, phrasings)
        self.identity = {
            "encoder": published.name,
            "checkpoint": checkpoint.name,
            "checkpoint_sha256": file_digest(checkpoint),
            "presentation": presentation,
            "prompts": prompts.name,
            "prompts_digest": digest(phrasings),
        }
        self._cache = open_cache(cache_dir) if cache_dir else None

    def present(self, lesion: Lesion) -> Presented | BadRow:
        try:
            presented = self.presentation(lesion)
            self.standard.bundle.require_same_kind(lesion.case_id, presented.is_phantom)
        except InputError as error:
            return BadRow(lesion.row, lesion.case_id, f"row {lesion.row}, column image: {error}")
        return presented

    def explain_rows(self, rows: Iterable[Lesion | BadRow], **_: Any) -> Iterator[Explanation | BadRow]:
        """Explain rows in order and one at a time, whatever the batch settings. A bad row fails alone."""
        by_view: dict[Hashable, Explanation] = {}
        for row in map(self._located, rows):
            if isinstance(row, BadRow):
                yield row
            elif (view := self.presentation.view_of(row)) in by_view:
                yield replace(by_view[view], case_id=row.case_id, lesion=row)
            elif isinstance(presented := self.present(row), BadRow):
                yield presented
            else:
                by_view[view] = self._explain(row, presented)
                yield by_view[view]

    def _located(self, row: Lesion | BadRow) -> Lesion | BadRow:
        if isinstance(row, BadRow):
            return row
        try:
            return self.presentation.reader.locate(row)
        except (InputError, OSError) as error:
            return bad_image(row, problem_with(error))

    def _embed(self, pixels: Tensor) -> Tensor:
        """The cache lets other prompts be tried without the encoder's work. Other pixels or weights are a miss."""
        if self._cache is None:
            return self.encoder.embed_image(pixels)
        content = hashlib.sha256(pixels.contiguous().numpy().data).hexdigest()
        path = self._cache / f"{digest([__version__, self.identity['checkpoint_sha256'], content])}.pt"
        with suppress(InputError, KeyError):  # absent or damaged is a miss
            return read_tensors(path)["embedding"]
        embedding = self.encoder.embed_image(pixels)
        save_tensors({"embedding": embedding}, path)
        return embedding

    @torch.inference_mode()
    def _explain(self, lesion: Lesion, presented: Presented) -> Explanation:
        with full_float32(self.encoder.log_scale.device):
            probabilities = (self._directions @ self._embed(presented.pixels)).double().sigmoid()
        return Explanation(
            case_id=lesion.case_id,
            predicted=dict(zip(self.concepts, probabilities.tolist(), strict=True)),
            weights=self.standard.weights,
            means=self.standard.means,
            baseline=cast(float, self.standard.baseline),
            model=self.info,
            lesion=lesion,
            open_image=partial(self.presentation.open, lesion),
            warnings=presented.warnings,
            notes=presented.notes,
        )


def concept_directions(encoder: Encoder, prompts: Sequence[Prompts]) -> Tensor:
    """Shape (concepts, features). Times an image's embedding, it gives the concepts' logits.

    A side's phrasings are averaged to one unit vector. A softmax over the two sides is the sigmoid of their difference.
    """
    texts = sorted({text for concept in prompts for side in concept for text in side})
    with full_float32(encoder.log_scale.device):
        embeddings = dict(zip(texts, encoder.embed_texts(texts), strict=True))

    def center(side: list[str]) -> Tensor:
        return F.normalize(torch.stack([embeddings[text] for text in side]).mean(dim=0), dim=0)

    differences = torch.stack([center(positive) - center(negative) for positive, negative in prompts])
    return encoder.log_scale.exp().cpu() * differences


def _load_standard(folder: str | Path | None) -> Model:
    if folder is None:
        raise InputError(f"--standard_model is needed: a standard CBM gives the diagnosis head. {_TRAIN_ONE}")
    model = load_model(folder, "cpu")
    if model.network.method != "standard":
        raise InputError(
            f"--standard_model {folder} is a {model.network.method} model, not a standard CBM. {_TRAIN_ONE}"
        )
    if not model.bundle.training["annotation_fraction"]:
        logger.warning("%s was trained with no concept labels, so its head does not know what they mean.", folder)
    return model
