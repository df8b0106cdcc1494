"""`configs/metadata.json`, and the version of the files that users keep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cbm_components import __version__
from cbm_components.data.modalities import Modality
from cbm_components.errors import InputError
from cbm_components.files import read_json

FORMAT_VERSION = 6
METADATA = Path("configs", "metadata.json")
MODEL = Path("models", "model.pt")
HEADS = Path("models", "heads.pt")
REFERENCE = Path("models", "reference.pt")
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
FLAGGED = "flagged.csv"
RECORD = "run.json"
MANUAL_PRIOR = Path("configs", "manual_prior.yaml")
SCORE_FILES = (METRICS, PREDICTIONS, FLAGGED)
# All that a run leaves. First what marks a bundle as whole, so that nothing answers from a mixture of two runs.
RESULTS = (METADATA, METRICS, MODEL, HEADS, REFERENCE, PREDICTIONS, FLAGGED)
# A model of a user's own is no release of ours.
OUR_AUTHORS = "The cbm-components contributors"
NOT_STATED = "Not stated"
NEW_IDENTITY = {
    "version": "0.1.0",
    "changelog": {"0.1.0": "First version"},
    "authors": NOT_STATED,
    "copyright": NOT_STATED,
}


def check_format_version(content: Mapping[str, Any], path: Path) -> None:
    version = content.get("format_version", FORMAT_VERSION)
    if type(version) is not int or version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version!r}, but cbm-components {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade cbm-components."
        )


def read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path)
    check_format_version(content, path)
    return content


def network_data_format(concepts: Sequence[str], preprocessing: Modality) -> dict[str, Any]:
    """The network's input and output, in the terms of MONAI's metadata schema."""
    channels = [*concepts, "malignancy"]
    colors = ["red", "green", "blue"] if preprocessing.channels == 3 else ["lesion crop"] * preprocessing.channels
    image = {
        "type": "image",
        "format": "magnitude",
        "modality": preprocessing.modality,
        "num_channels": preprocessing.channels,
        "spatial_shape": list(preprocessing.shape),
        "dtype": "float32",
        "value_range": [0, 1],
        "is_patch_data": True,
        "channel_def": dict(zip(map(str, range(preprocessing.channels)), colors, strict=True)),
    }
    pred = {
        "type": "tuples",
        "format": "logits",
        "num_channels": len(channels),
        "spatial_shape": [],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(channels)},
    }
    return {"inputs": {"image": image}, "outputs": {"pred": pred}}
