"""The part of a training config that describes the model, which its other configs must repeat."""

from typing import Any

from cbm_components.bundle.settings import references

_MODEL_IDS = ("network_def", "preprocessing", "phantoms")


def with_trained_model(config: dict[str, Any], training: dict[str, Any]) -> dict[str, Any]:
    """An evaluation or inference config, with the network and preprocessing of `training` and all they refer to."""
    ids, waiting = set(), set(_MODEL_IDS)
    while waiting:
        ids |= waiting
        waiting = {name.split("::")[0] for name in references([training[name] for name in waiting])} - ids
    return {**config, **{name: value for name, value in training.items() if name in ids}}
