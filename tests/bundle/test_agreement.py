"""MONAI cannot share config between bundles that may be moved apart, so what they repeat is held equal here."""

import json
import re

import pytest

import cbm_components
from cbm_components.bundle.metadata import FORMAT_VERSION
from cbm_components.bundle.recipe import OPTIONS, LocalOptions, Recipe
from cbm_components.data.task.definition import shipped_task
from cbm_components.yaml_files import read_yaml
from tests.helpers import BUNDLES, TASKS, config_of

BY_TASK = {
    *("concepts", "label_meaning", "backbone", "image_size", "specks", "upright", "drawings"),
    *("prior_coupling", "epochs", "learning_rate", "val_interval", "centering", "widening", "views", "lambda_v"),
}
MODEL_OPTIONS = {"concepts", "method", "backbone", "image_size", "views", "turned_views"}
CROP_OPTIONS = {
    "lidc": {"crop_mm", "spatial_dims", "centering", "widening"},
    "mass": {"specks"},
    "calc": {"specks"},
    "ultrasound": {"upright"},
}


@pytest.mark.parametrize("name", ["train", "evaluate", "inference"])
def test_the_bundles_differ_only_in_options_and_image_handling(name):
    def wiring(task):
        own = (*OPTIONS, "preprocessing", "augmentation")
        return {key: value for key, value in config_of(task, name).items() if key not in own}

    assert wiring("lidc") == wiring("mass") == wiring("calc")
    upright = wiring("ultrasound")
    assert upright["network_def"].pop("turns_freely") == "$@preprocessing.turns_freely"
    assert upright == wiring("mass")


@pytest.mark.parametrize("path", ["LICENSE", "configs/logging.conf"])
def test_the_bundles_share_their_plain_files(path):
    assert len({(BUNDLES / task / path).read_text() for task in TASKS}) == 1


@pytest.mark.parametrize("task", TASKS)
def test_a_bundles_configs_describe_one_model(task):
    training, model = config_of(task), {*MODEL_OPTIONS, *CROP_OPTIONS[task], "network_def", "preprocessing"}
    for config in (config_of(task, "evaluate"), config_of(task, "inference")):
        assert {name: config[name] for name in model} == {name: training[name] for name in model}


@pytest.mark.parametrize("task", TASKS)
def test_a_bundles_metadata_describes_that_model(task):
    training, metadata = config_of(task), config_of(task, "metadata")
    for name in MODEL_OPTIONS | CROP_OPTIONS[task]:
        assert metadata["training"]["recipe"][name] == training[name]
    image, logits = (next(iter(metadata["network_data_format"][side].values())) for side in ("inputs", "outputs"))
    assert image["spatial_shape"] == [training["image_size"]] * 2
    assert list(logits["channel_def"].values()) == [*training["concepts"], "malignancy"]
    assert metadata["label_meaning"] == training["label_meaning"]
    assert metadata["format_version"] == FORMAT_VERSION
    assert metadata["required_packages_version"] == {"cbm-components": cbm_components.__version__}


@pytest.mark.parametrize("task", TASKS)
def test_a_bundle_has_the_concepts_of_its_task_file_and_a_prior_for_each(task):
    prior = read_yaml(BUNDLES / task / "configs" / "manual_prior.yaml")
    assert config_of(task)["concepts"] == shipped_task(task).concept_names
    assert prior["concepts"].keys() == set(shipped_task(task).concepts)


@pytest.mark.parametrize("task", TASKS)
def test_every_plain_setting_is_checked(task):
    for name in {path.stem for path in (BUNDLES / task).glob("configs/*.json")} - {"metadata"}:
        plain = {key for key, value in config_of(task, name).items() if not isinstance(value, dict | list)}
        assert {key for key in plain if "#" not in key} - OPTIONS.keys() <= {
            "run",
            "task",
            "settings",
            "run_folder",
            "network",
            "partition",
            "concept_prior",
            *("by", "per", "compare"),  # an evaluation checks these against its manifest
        }


@pytest.mark.parametrize(
    ("task", "backbone", "side", "lambda_d"),
    [("mass", "densenet121", 224, 0.7), ("calc", "densenet121", 224, 0.3), ("lidc", "med3d_resnet18", 48, 1)],
)
def test_paper_json_holds_the_papers_settings(task, backbone, side, lambda_d):
    stated = {"backbone": backbone, "image_size": side, "lambda_d": lambda_d, "lambda_r": 0.05, "dropout": 0.5}
    stated |= {"learning_rate": 1e-4, "weight_decay": 1e-5, "batch_size": 32, "epochs": 100, "schedule": "plateau"}
    stated |= {"selection_warmup": 30, "patience": 20, "views": 1, "annotated_per_batch": 0}
    stated |= {"prior": "data", "drawings": None}
    assert config_of(task, "paper").items() >= stated.items()


@pytest.mark.parametrize("task", TASKS)
def test_a_task_states_every_option_and_departs_from_the_defaults_only_where_tasks_differ(task):
    config, others = config_of(task), set().union(*CROP_OPTIONS.values()) - CROP_OPTIONS[task]
    assert Recipe.model_fields.keys() - config.keys() == others
    departures = {name for name, default in Recipe() if config.get(name, default) != default}
    assert departures <= BY_TASK


def test_the_docs_give_each_options_default_and_meaning_as_the_recipe_does():
    page = (BUNDLES.parent / "docs" / "training.md").read_text()
    rows = {name: cells for name, *cells in re.findall(r"^\| `--(\w+)` \| (.*?) \| (.*) \|$", page, re.MULTILINE)}
    fields = {**LocalOptions.model_fields, **Recipe.model_fields}
    del fields["bundle_root"]

    def default(name):
        value = fields[name].default
        stated = f"{value:g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
        return "by task" if name in BY_TASK else "by machine" if name == "device" else f"`{stated}`"

    assert rows == {name: [default(name), field.description] for name, field in fields.items()}


def test_every_public_name_imports():
    assert all(callable(getattr(cbm_components, name)) for name in cbm_components.__all__)
