"""MONAI cannot share config between bundles that may be moved apart, so what they repeat is held equal here."""

import pytest
from monai.bundle import ConfigParser

import cbm_components
from cbm_components.bundle.metadata import FORMAT_VERSION, network_data_format
from cbm_components.bundle.model_config import with_trained_model
from cbm_components.bundle.options import OPTIONS
from cbm_components.data.collections.cbis_ddsm import concepts_of
from tests.helpers import BUNDLES, TASKS, config_of


@pytest.mark.parametrize("name", ["train", "evaluate", "inference"])
def test_the_bundles_differ_only_in_options_and_image_handling(name):
    def wiring(task):
        own = (*OPTIONS, "preprocessing", "augmentation")
        return {key: value for key, value in config_of(task, name).items() if key not in own}

    assert wiring("lidc") == wiring("mass") == wiring("calc")


@pytest.mark.parametrize("path", ["LICENSE", "configs/logging.conf"])
def test_the_bundles_share_their_plain_files(path):
    assert len({(BUNDLES / task / path).read_text() for task in TASKS}) == 1


@pytest.mark.parametrize("task", TASKS)
def test_a_bundles_files_describe_one_model(task):
    training, metadata = config_of(task), config_of(task, "metadata")
    for name in ("evaluate", "inference"):
        assert with_trained_model(config_of(task, name), training) == config_of(task, name)
    preprocessing = ConfigParser(training).get_parsed_content("preprocessing")
    assert metadata["network_data_format"] == network_data_format(training["concepts"], preprocessing)
    assert metadata["label_meaning"] == training["label_meaning"]
    assert metadata["format_version"] == FORMAT_VERSION
    assert metadata["required_packages_version"] == {"cbm-components": cbm_components.__version__}


@pytest.mark.parametrize("task", ["mass", "calc"])
def test_mammography_bundles_read_what_prepare_writes(task):
    assert config_of(task)["concepts"] == concepts_of(task)


@pytest.mark.parametrize("task", TASKS)
def test_every_plain_setting_is_checked(task):
    for name in {path.stem for path in (BUNDLES / task).glob("configs/*.json")} - {"metadata"}:
        plain = {key for key, value in config_of(task, name).items() if not isinstance(value, dict | list)}
        assert {key for key in plain if "#" not in key} - OPTIONS.keys() <= {"run", "network", "dataset"}


@pytest.mark.parametrize(
    ("task", "backbone", "side", "lambda_d"),
    [("mass", "densenet121", 224, 0.7), ("calc", "densenet121", 224, 0.3), ("lidc", "med3d_resnet18", 48, 1)],
)
def test_paper_json_holds_the_papers_settings(task, backbone, side, lambda_d):
    stated = {"backbone": backbone, "image_size": side, "lambda_d": lambda_d, "lambda_r": 0.05, "dropout": 0.5}
    stated |= {"learning_rate": 1e-4, "weight_decay": 1e-5, "batch_size": 32, "epochs": 100, "schedule": "plateau"}
    stated |= {"selection_warmup": 30, "patience": 20, "views": 1, "annotated_per_batch": 0}
    assert config_of(task, "paper").items() >= stated.items()


def test_every_public_name_imports():
    assert all(callable(getattr(cbm_components, name)) for name in cbm_components.__all__)
