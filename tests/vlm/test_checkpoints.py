import sys
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

from cbm_components.vlm import checkpoints
from cbm_components.vlm.checkpoints import read_checkpoint
from cbm_components.vlm.published import PUBLISHED, find_published
from tests.helpers import refused
from tests.vlm.seeded import TOKENS, ct_clip_checkpoint

CT_CLIP = PUBLISHED["ct_clip"]
LAST_LAYER = "visual_transformer.enc_temporal_transformer.layers.3.1.to_q.weight"


class Node:
    """Pickles as OmegaConf's lists do: an object whose state holds types and a filled defaultdict."""

    def __init__(self):
        self.metadata = {"ref_type": Any, "object_type": list, "key_type": int, "cache": defaultdict(dict, now={})}
        self.content = [self]


class Toucher:
    def __reduce__(self):
        return np.save, ("touched.npy", [1])


def test_objects_beside_the_weights_are_passed_over_and_never_run():
    content = {"model": {"a": torch.ones(2)}, "config": [Node(), Toucher()], "train_loss": np.float64(1)}
    torch.save(content, "trained.tar")
    assert read_checkpoint(Path("trained.tar"), "").tensors["a"].tolist() == [1, 1]
    assert not Path("touched.npy").exists()
    with pytest.raises(Exception, match="Weights only load failed"):  # the stand-ins did not outlive the reading
        torch.load("trained.tar", weights_only=True)


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (lambda tensors: tensors.pop(LAST_LAYER), "missing: image.along.layers.3.to_q.weight"),
        (lambda tensors: tensors.pop("temperature"), "missing: log_scale"),
        (lambda tensors: tensors.update({"classifier.weight": torch.ones(1)}), "unexpected: classifier.weight"),
        (lambda tensors: tensors.update({LAST_LAYER: torch.ones(3, 3)}), "of another shape"),
        (lambda tensors: tensors[LAST_LAYER].fill_(torch.nan), "not finite"),
        (lambda tensors: tensors.update({LAST_LAYER: Node()}), "not tensors"),
    ],
)
def test_no_weight_is_left_at_random_or_ignored(seeded, edit, phrase):
    tensors = ct_clip_checkpoint()
    edit(tensors)
    torch.save(tensors, "edited.pt")
    with refused("edited.pt", phrase):
        CT_CLIP.load(Path("edited.pt"), seeded / "vocab.txt")


@pytest.mark.parametrize(
    ("name", "file", "phrase"),
    [
        ("mammo_clip_b5", "mammo_clip_b2.pt", "Pass --encoder mammo_clip_b2"),
        ("mammo_clip_b2", "ct_clip.pt", "lacks the tensor image_projection.projection.weight"),
        ("ct_clip", "mammo_clip_b2.pt", "lacks the tensor to_visual_latent.weight"),
        ("ct_clip", "vocab.txt", "vocab.txt"),
    ],
)
def test_another_models_file_is_named(seeded, name, file, phrase):
    with refused(phrase):
        PUBLISHED[name].load(seeded / file, seeded / "vocab.txt")


def test_half_a_download_or_another_zip_is_refused(seeded):
    Path("half.pt").write_bytes((seeded / "ct_clip.pt").read_bytes()[:500_000])
    with refused("half.pt", "Copy it again"):
        read_checkpoint(Path("half.pt"), "")
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with refused("other.zip is not a torch checkpoint"):
        read_checkpoint(Path("other.zip"), "")


@pytest.mark.parametrize(
    ("tokens", "phrase"), [(TOKENS[:-1], f"the checkpoint has {len(TOKENS)}"), (["?", *TOKENS[1:]], "[PAD]")]
)
def test_the_vocabulary_must_be_the_checkpoints(seeded, tokens, phrase):
    Path("other.txt").write_text("\n".join(tokens))
    with refused("other.txt", phrase):
        CT_CLIP.load(seeded / "ct_clip.pt", Path("other.txt"))


def test_the_license_is_stated_before_the_download(monkeypatch, caplog):
    asked = []

    def download(repository, name, repo_type):
        asked.append((repository, name, repo_type, "CC BY-NC-SA 4.0" in caplog.text))
        return name

    monkeypatch.setattr(checkpoints, "hf_hub_download", download)
    monkeypatch.setattr(checkpoints, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(checkpoints.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(checkpoints.logger, "disabled", False)  # a bundle's logging.conf may have run in this process
    assert [path.name for path in CT_CLIP.files(None, None)] == ["CT-CLIP_v2.pt", "vocab.txt"]
    assert asked == [
        ("microsoft/BiomedVLP-CXR-BERT-specialized", "vocab.txt", "model", False),
        ("ibrahimhamamci/CT-RATE", "models/CT-CLIP-Related/CT-CLIP_v2.pt", "dataset", True),
    ]


@pytest.mark.parametrize(
    ("error", "phrase"),
    [
        (GatedRepoError("401", response=mock.MagicMock()), "hf auth login"),
        (LocalEntryNotFoundError("offline"), "offline"),
    ],
)
def test_a_failed_download_says_what_to_do(monkeypatch, error, phrase):
    monkeypatch.setattr(checkpoints, "hf_hub_download", mock.Mock(side_effect=error))
    with refused("huggingface.co/datasets/ibrahimhamamci/CT-RATE", phrase, "--checkpoint FILE"):
        CT_CLIP.files(None, "vocab.txt")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with refused("'.[vlm]'"):
        CT_CLIP.files("weights.pt", "vocab.txt")


def test_an_encoder_must_read_the_models_images():
    assert [find_published(None, modality).name for modality in ("MG", "CT")] == ["mammo_clip_b5", "ct_clip"]
    with refused("'ct_clip'", "MG", "mammo_clip_b2"):
        find_published("ct_clip", "MG")
