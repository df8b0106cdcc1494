import os
import re

import pytest
import safetensors.torch
import timm
import torch
import torch.nn.functional as F

from cbm_components import create_backbone
from tests.helpers import med3d_checkpoint, refused


def med3d(path, checkpoint):
    torch.save(checkpoint, path)
    return create_backbone("med3d_resnet18", image_size=48, spatial_dims=3, weights=str(path))


def med3d_by_hand(tensors, x):
    def convolve(x, convolution, norm, **geometry):
        statistics = [tensors[f"module.{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(F.conv3d(x, tensors[f"module.{convolution}.weight"], **geometry), *statistics)

    x = F.max_pool3d(convolve(x, "conv1", "bn1", stride=2, padding=3).relu(), 3, 2, 1)
    for stage, first_stride, dilation in ((1, 1, 1), (2, 2, 1), (3, 1, 2), (4, 1, 4)):
        for block, stride in ((f"layer{stage}.0", first_stride), (f"layer{stage}.1", 1)):
            y = convolve(x, f"{block}.conv1", f"{block}.bn1", stride=stride, padding=dilation, dilation=dilation)
            y = convolve(y.relu(), f"{block}.conv2", f"{block}.bn2", padding=dilation, dilation=dilation)
            y[:, : x.shape[1]] += F.avg_pool3d(x, 1, stride)
            x = y.relu()
    return x


@torch.no_grad()
def test_med3d_runs_in_its_own_geometry(tmp_path):
    checkpoint, volume = med3d_checkpoint(), torch.rand(1, 1, 48, 48, 48)
    backbone = med3d(tmp_path / "med3d.pth", checkpoint).eval()
    expected = med3d_by_hand(checkpoint["state_dict"], volume)
    assert expected.shape == (1, 512, 6, 6, 6)
    torch.testing.assert_close(backbone(volume), expected.mean(dim=(2, 3, 4)))
    torch.testing.assert_close(torch.jit.script(backbone)(volume), backbone(volume))


def test_med3d_weights_with_a_key_missing_are_refused(tmp_path):
    checkpoint = med3d_checkpoint()
    del checkpoint["state_dict"]["module.layer3.1.conv2.weight"]
    with refused("med3d.pth", "missing: layer3.1.conv2.weight"):
        med3d(tmp_path / "med3d.pth", checkpoint)


@pytest.mark.parametrize("name", ["densenet121", "mobilenetv3_small_050", "vit_tiny_patch16_224", "convnext_atto"])
def test_timm_models_load_from_a_file_with_its_classifier(tmp_path, name):
    tensors = timm.create_model(name).state_dict()
    safetensors.torch.save_file(tensors, tmp_path / "weights.safetensors")
    backbone = create_backbone(name, image_size=64, weights=str(tmp_path / "weights.safetensors")).eval()
    assert backbone(torch.rand(2, 1, 64, 64)).shape == (2, backbone.num_features)
    kernel = next(key for key, value in tensors.items() if value.ndim == 4)
    assert torch.equal(backbone.model.state_dict()[kernel], tensors[kernel])


@torch.no_grad()
def test_a_short_convnext_pools_the_published_networks_own_maps(tmp_path):
    whole, image = timm.create_model("convnext_tiny", ls_init_value=0.5).eval(), torch.rand(2, 1, 48, 48)
    safetensors.torch.save_file(whole.state_dict(), tmp_path / "whole.safetensors")
    backbone = create_backbone("convnext_nodule", image_size=48, weights=str(tmp_path / "whole.safetensors")).eval()
    second = whole.stages[:2](whole.stem((image - backbone.mean) / backbone.std))
    third = whole.stages[2].blocks[:3](whole.stages[2].downsample(second))
    features = backbone(image)
    assert features.shape == (2, backbone.num_features)
    torch.testing.assert_close(features[:, :192], second[..., 2:4, 2:4].mean(dim=[2, 3]), atol=0.25, rtol=0)
    torch.testing.assert_close(features[:, 192:], third[..., 1, 1], atol=0.2, rtol=0)


@torch.no_grad()
def test_the_ultrasound_convnext_also_reads_beneath_the_lesion_and_its_peaks():
    torch.manual_seed(0)
    backbone = create_backbone("convnext_ultrasound", image_size=80, weights="random").eval()
    plain = torch.rand(1, 1, 80, 80)
    above, beneath, speck = plain.clone(), plain.clone(), plain.clone()
    above[..., :16, 24:56] = beneath[..., -16:, 24:56] = 0
    speck[..., 36:44, 36:44] = 1
    features = backbone(images := torch.cat([plain, above, beneath, speck]))
    assert features.shape == (4, backbone.num_features)
    _, _, peaks, below = ((features[1:] - features[0]).abs()).split(384, dim=1)
    assert below[1].mean() > 100 * below[0].mean()
    assert peaks[2].mean() > 10 * peaks[0].mean()
    torch.testing.assert_close(torch.jit.script(backbone)(images), features)


def test_densenet_loads_under_torchvisions_older_key_names(tmp_path):
    tensors = timm.create_model("densenet121").state_dict()
    older = {re.sub(r"(layer\d+\.(norm|conv))(\d)", r"\1.\3", key): value for key, value in tensors.items()}
    torch.save(older, tmp_path / "weights.pth")
    loaded = create_backbone("densenet121", image_size=64, weights=str(tmp_path / "weights.pth")).model.state_dict()
    assert torch.equal(
        loaded["features.denseblock1.denselayer1.conv2.weight"], older["features.denseblock1.denselayer1.conv.2.weight"]
    )


def test_a_timm_file_with_a_key_missing_is_refused(tmp_path):
    tensors = timm.create_model("resnet10t").state_dict()
    del tensors["layer2.0.conv1.weight"]
    torch.save(tensors, tmp_path / "weights.pt")
    with refused("weights.pt", "layer2.0.conv1.weight"):
        create_backbone("resnet10t", image_size=32, weights=str(tmp_path / "weights.pt"))


@pytest.mark.parametrize(("name", "spatial_dims"), [("densenet121", 2), ("med3d_resnet18", 3)])
def test_weights_that_do_not_download_are_an_error(monkeypatch, tmp_path, name, spatial_dims):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with refused("Cannot get the pretrained weights", "--weights FILE"):
        create_backbone(name, image_size=48, spatial_dims=spatial_dims)


@pytest.mark.skipif("CBM_TEST_DOWNLOADS" not in os.environ, reason="CBM_TEST_DOWNLOADS is not set")
@torch.no_grad()
def test_published_weights_see_a_grey_image_as_timm_sees_it():
    image = torch.rand(1, 1, 64, 64)
    published = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    ours = create_backbone("resnet18.a1_in1k", image_size=64).eval()
    torch.testing.assert_close(ours(image), published((image - mean) / std), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("densenet12", {}, "Did you mean densenet121?"),
        ("resnet18.no_such_tag", {}, "timm cannot build"),
        ("timm/inception_v3", {}, "for 32 px images"),
        ("resnet10t", {"spatial_dims": 3}, "reads 2D images"),
        ("small_cnn", {"weights": "absent.pt"}, "absent.pt does not exist"),
    ],
)
def test_a_backbone_that_cannot_be_built_is_refused(name, options, phrase):
    with refused(phrase):
        create_backbone(name, image_size=32, **options)
