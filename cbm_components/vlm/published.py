"""The vision-language models that can be named, and where their authors publish them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cbm_components.errors import InputError, did_you_mean
from cbm_components.extras import require_package
from cbm_components.vlm.checkpoints import Checkpoint, HubFile, read_checkpoint
from cbm_components.vlm.ct_clip import CTCLIP
from cbm_components.vlm.encoder import Encoder
from cbm_components.vlm.mammo_clip import MammoCLIP

_TERMS = (
    "Its authors license it under CC BY-NC-SA 4.0: for non-commercial use only, with credit to them, and with anything "
    "derived from it shared on the same terms."
)


@dataclass(frozen=True)
class PublishedModel:
    name: str
    modality: str
    checkpoint: HubFile
    vocabulary: HubFile
    build: Callable[[Checkpoint, Path], Encoder]

    def files(self, checkpoint: str | Path | None, vocabulary: str | Path | None) -> tuple[Path, Path]:
        """The checkpoint and the vocabulary. One that is not given is downloaded."""
        require_package("transformers", "vlm")
        # The small file first, so that its failure does not follow a long download.
        vocabulary = vocabulary or self.vocabulary.fetch("--vocabulary")
        return Path(checkpoint or self.checkpoint.fetch("--checkpoint")), Path(vocabulary)

    def load(self, checkpoint: Path, vocabulary: Path) -> Encoder:
        return self.build(read_checkpoint(checkpoint, self.name), vocabulary).eval()


def _mammo_clip(size: str, file_name: str) -> PublishedModel:
    return PublishedModel(
        f"mammo_clip_{size}",
        "MG",
        HubFile("shawn24/Mammo-CLIP", f"Pre-trained-checkpoints/{file_name}", terms=_TERMS),
        HubFile("emilyalsentzer/Bio_ClinicalBERT", "vocab.txt"),
        partial(MammoCLIP, size=size),
    )


# The first of a modality is its default.
_MODELS = (
    _mammo_clip("b5", "b5-model-best-epoch-7.tar"),
    _mammo_clip("b2", "b2-model-best-epoch-10.tar"),
    PublishedModel(
        "ct_clip",
        "CT",
        HubFile("ibrahimhamamci/CT-RATE", "models/CT-CLIP-Related/CT-CLIP_v2.pt", "dataset", _TERMS),
        HubFile("microsoft/BiomedVLP-CXR-BERT-specialized", "vocab.txt"),
        CTCLIP,
    ),
)
PUBLISHED = {model.name: model for model in _MODELS}


def find_published(name: str | None, modality: str) -> PublishedModel:
    """The model of that name, or with None the default for the modality."""
    fitting = [model.name for model in _MODELS if model.modality == modality]
    if name is not None and name not in fitting:
        raise InputError(
            f"--encoder is {name!r}, which is no encoder of {modality} images. {did_you_mean(name, fitting)}"
        )
    return PUBLISHED[name or fitting[0]]
