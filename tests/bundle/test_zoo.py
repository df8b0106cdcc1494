"""What the MONAI model zoo checks before it accepts a bundle."""

import monai.bundle
import pytest
import torch
from monai.bundle import ConfigWorkflow

from cbm_components import load_model
from tests.helpers import BUNDLES, TASKS, config_of

pytestmark = pytest.mark.parametrize("task", TASKS)

LIMIT_BYTES = 25_000_000
# What meta_schema_20240725.json requires. It is not ours to copy, and a test does not download it.
TEXTS = "schema version monai_version pytorch_version numpy_version task description authors copyright"
TENSOR = {"type": str, "format": str, "num_channels": int, "spatial_shape": list, "dtype": str, "value_range": list}


def files_of(task):
    configs = BUNDLES / task / "configs"
    return {"meta_file": str(configs / "metadata.json"), "config_file": str(configs / "inference.json")}


def test_the_files_are_there_and_small_enough(task):
    sizes = {path.relative_to(BUNDLES / task).as_posix(): path.stat().st_size for path in (BUNDLES / task).rglob("*")}
    assert sizes.keys() >= {"LICENSE", "models/model.pt", "docs/README.md", "docs/data_license.txt"}
    assert sizes.keys() >= {"configs/metadata.json", "configs/inference.json", "configs/logging.conf"}
    assert max(sizes.values()) <= LIMIT_BYTES


def test_the_metadata_has_what_the_schema_requires(task):
    metadata = config_of(task, "metadata")
    assert {type(metadata[key]) for key in TEXTS.split()} == {str}
    assert {type(metadata[key]) for key in ("required_packages_version", "eval_metrics")} == {dict}
    assert metadata["version"] in metadata["changelog"]
    data_format = metadata["network_data_format"]
    for tensor in (data_format["inputs"]["image"], data_format["outputs"]["pred"]):
        assert {key: type(tensor[key]) for key in TENSOR} == TENSOR


@pytest.mark.parametrize("kind", ["train", "inference"])
def test_the_workflows_have_the_required_properties(task, kind, tmp_path):
    small = {"phantoms": 40, **({"weights": "random"} if kind == "train" else {})}
    workflow = ConfigWorkflow(str(BUNDLES / task / "configs" / f"{kind}.json"), workflow_type=kind, **small)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert not list(tmp_path.iterdir())


def test_the_network_has_the_stated_input_and_output(task):
    monai.bundle.verify_net_in_out("network_def", device="cpu", **files_of(task))
    with pytest.raises(ValueError, match="output channel number"):
        monai.bundle.verify_net_in_out("network_def", device="cpu", concepts=["one"], **files_of(task))


@torch.no_grad()
def test_monai_scripts_the_checkpoint(task):
    monai.bundle.ckpt_export("network_def", filepath="model.ts", bundle_root=str(BUNDLES / task), **files_of(task))
    model = load_model(task, "cpu")
    images = torch.rand(2, 1, *[model.preprocessing.image_size] * 2, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(torch.jit.load("model.ts")(images), model.network(images), atol=1e-3, rtol=0)
