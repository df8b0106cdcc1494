"""The configs that a new task starts from, for each kind of image. All are made from the shipped bundles' own."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from cbm_components.bundle.metadata import METADATA
from cbm_components.data.modalities import STOCK_MODALITIES, Modality, PictureCrop, UltrasoundCrop, VolumeCrop
from cbm_components.errors import InputError, did_you_mean
from cbm_components.files import read_json
from cbm_components.shipped import KINDS, TASKS, shipped_bundle

Config = dict[str, Any]


class _Derived(NamedTuple):
    """A shipped task's configs, with another crop.

    Attributes:
        crop_options: The top-level options that the crop takes, with their defaults.
        augmentation: The arguments that differ.
    """

    source: str
    crop: type[Modality]
    crop_options: Config
    augmentation: Config


_DERIVED = {
    # Rescaling would change the colors.
    "picture": _Derived("mass", PictureCrop, {"image_size": 160, "upright": False}, {"zoom": 0.2, "rescale": False}),
    "volume": _Derived("lidc", VolumeCrop, {"image_size": 96, "crop_mm": 48, "spatial_dims": 2, "upright": False}, {}),
}
_LABEL_MEANING = "Malignant as the training cohort defines it."


def template_source(kind: str) -> str:
    """The shipped bundle that the kind's configs are made from. They hold its concepts until a task sets its own."""
    if kind not in KINDS:
        raise InputError(f"There is no kind of task {kind!r}. {did_you_mean(kind, KINDS)}")
    return kind if kind in TASKS else _DERIVED[kind].source


def template_configs(kind: str) -> dict[str, Config]:
    """By file name: `train.json`, `evaluate.json`, `inference.json`, and the overlays, such as `quick.json`."""
    paths = sorted((shipped_bundle(template_source(kind)) / "configs").glob("*.json"))
    return {path.name: template_config(kind, path.name) for path in paths if path.name != METADATA.name}


def template_config(kind: str, file_name: str) -> Config:
    source = template_source(kind)
    config = read_json(shipped_bundle(source) / "configs" / file_name)
    return config if source == kind else _derive(config, _DERIVED[kind])


def template_modality(kind: str) -> Modality:
    """The crop that the kind's `train.json` builds."""
    config = template_config(kind, "train.json")
    (crop,) = (crop for crop in STOCK_MODALITIES.values() if _target(crop) == config["preprocessing"]["_target_"])
    given = {
        field.name: config["preprocessing"][field.name]
        for field in fields(crop)
        if field.name in config["preprocessing"]
    }
    return crop(**{name: config[value[1:]] if str(value).startswith("@") else value for name, value in given.items()})


def kind_like(config: Mapping[str, Any]) -> str:
    """A kind that reads the same sort of image as `config`. A crop of a user's own is told by its options."""
    preprocessing = config.get("preprocessing")
    target = preprocessing.get("_target_") if isinstance(preprocessing, dict) else None
    by_target = {_target(derived.crop): kind for kind, derived in _DERIVED.items()}
    by_target[_target(UltrasoundCrop)] = "ultrasound"
    return by_target.get(str(target), "lidc" if "crop_mm" in config else "mass")


def _target(crop: type[Modality]) -> str:
    return f"cbm_components.{crop.__name__}"


def _derive(source: Config, derived: _Derived) -> Config:
    config = {name: value for name, value in source.items() if name not in ("specks", "centering", "widening")}
    if "preprocessing" not in config:  # an overlay
        return config
    # The crop's options stay together, where `image_size` stands.
    before = list(config)[: list(config).index("image_size")]
    config = {name: config[name] for name in before} | derived.crop_options | config | derived.crop_options
    config["preprocessing"] = {"_target_": _target(derived.crop), **{name: f"@{name}" for name in derived.crop_options}}
    config["network_def"]["turns_freely"] = "$@preprocessing.turns_freely"
    config["network_def"]["backbone"]["channels"] = "$@preprocessing.channels"
    if "augmentation" in config:
        config["augmentation"] |= derived.augmentation
        config |= {"label_meaning": _LABEL_MEANING, "drawings": None}
    return config
