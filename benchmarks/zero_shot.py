"""Score a task's concepts with our encoder and with its authors' code, and compare embeddings, time and memory.

    python -m benchmarks.zero_shot ENCODER TASK CLONE IMAGE... --checkpoint FILE --vocabulary FILE

CLONE is a checkout of github.com/batmanlab/Mammo-CLIP or github.com/ibrahimethemhamamci/CT-CLIP. Images are presented
whole: DICOM mammograms, or NIfTI chests on LPS axes with square pixels. Each concept has one pair of prompts, which is
all that the authors' loops take. Each side runs in a process of its own, on the CPU. docs/zero_shot.md lists the
packages that the authors' code needs.
"""

import argparse
import contextlib
import importlib
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import nibabel
import numpy as np
import pandas
import torch
from torch import Tensor

from benchmarks.harness.processes import in_fresh_process, own_peak_bytes
from benchmarks.harness.timing import Stopwatch, times_as_fast
from cbm_components import reuse_freed_memory
from cbm_components.data.manifest import Lesion
from cbm_components.shipped import COLLECTIONS, shipped_bundle
from cbm_components.vlm.checkpoints import read_checkpoint
from cbm_components.vlm.presentation import Presentation
from cbm_components.vlm.published import PUBLISHED
from cbm_components.yaml_files import read_yaml

TOLERANCE = 1e-4
REPORT = "loads in {load:.1f} s and scores in {wall:.1f} s ({cpu:.1f} s of CPU), within {peak:.1f} GB"

# From pairs of prompts to the embeddings of the images, the embeddings of the prompts, and the concepts' probabilities.
Scorer = Callable[[list[list[str]]], tuple[Tensor, Tensor, Tensor]]


def ours(options: argparse.Namespace, scratch: Path) -> Scorer:
    reuse_freed_memory()
    published = PUBLISHED[options.encoder]
    encoder = published.load(options.checkpoint, options.vocabulary)
    present = Presentation("whole", published.modality)

    def score(pairs: list[list[str]]) -> tuple[Tensor, Tensor, Tensor]:
        images = torch.stack([encoder.embed_image(present(Lesion(path)).pixels) for path in options.images])
        texts = encoder.embed_texts([text for pair in pairs for text in pair])
        return images, texts, positive_shares(images, texts, encoder.log_scale)

    return score


def authors_mammo_clip(options: argparse.Namespace, scratch: Path) -> Scorer:
    """Their converter, data set and network, called as their evaluator calls them."""
    import transformers

    code = options.clone / "src" / "codebase" / "breastclip"
    for name in ("breastclip", "breastclip.data", "breastclip.data.datasets"):
        bare_package(name, code.parent.joinpath(*name.split(".")))
    sys.path.append(str(options.clone / "src" / "preprocessing"))
    # Imported for notebooks, GPU decoding and augmentation, none of which runs here.
    for name in ("IPython.core.display", "nvidia", "nvidia.dali", "albumentations"):
        sys.modules[name] = mock.MagicMock()
    for name in ("fn", "types", "backend"):
        sys.modules[f"nvidia.dali.{name}"] = mock.MagicMock()
    converter, data, networks = map(
        importlib.import_module,
        ("preprocess_image_to_png_kaggle", "breastclip.data.datasets.image_classification_zs", "breastclip.model"),
    )
    tensors = read_checkpoint(options.checkpoint, options.encoder).tensors
    bert = str(write_bert(scratch, options.vocabulary, tensors, "text_encoder.text_encoder"))
    config = read_yaml(code.parent / "configs" / "model" / f"clip_{options.encoder[-2:]}_det_clinical.yaml")
    config["temperature"] = float(config["temperature"])
    config["text_encoder"] |= {"name": bert, "pretrained": False, "gradient_checkpointing": False, "cache_dir": bert}
    config["text_encoder"]["trust_remote_code"] = False
    config["projection_head"]["proj_dim"] = len(tensors["image_projection.projection.bias"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    with mock.patch("breastclip.model.modules.efficientnet_custom.load_pretrained_weights"):  # a download of ImageNet's
        model = networks.build_model(config, {}, tokenizer).eval()
    model.load_state_dict(tensors)
    del tensors

    (scratch / "patient").mkdir()
    for index, path in enumerate(options.images):
        shutil.copy(path, scratch / "patient" / f"{index}.dcm")
    table = pandas.DataFrame({"patient_id": "patient", "image_id": map(str, range(len(options.images))), "cancer": 0})
    settings = read_yaml(code.parent / "configs" / "zs_clip.yaml")["base"]
    dataset = data.ImageClassificationZSDataset(
        *(tokenizer, "test", table, "rsna", scratch, ""),
        transform_config={"test": None},
        mean=float(settings["mean"]),
        std=float(settings["std"]),
        image_encoder_type=config["image_encoder"]["name"],
    )

    def embed_pair(pair: list[str]) -> Tensor:
        tokens = tokenizer(pair, padding="longest", truncation=True, return_tensors="pt", max_length=256)
        return torch.nn.functional.normalize(model.text_projection(model.encode_text(tokens)))

    def score(pairs: list[list[str]]) -> tuple[Tensor, Tensor, Tensor]:
        for name in table["image_id"]:
            converter.save_array(f"{scratch}/", (912, 1520), f"{scratch}/", "patient", name)
        pictures = (dataset[index]["images"].permute(0, 3, 1, 2) for index in table.index)
        images = torch.cat([model.encode_image_normalized(picture) for picture in pictures])
        texts = torch.cat([embed_pair(pair) for pair in pairs])
        return images, texts, positive_shares(images, texts, model.logit_scale)

    return score


def authors_ct_clip(options: argparse.Namespace, scratch: Path) -> Scorer:
    """Their loader and network, called as their zero-shot script calls them: once for each pair of prompts."""
    import transformers

    for name, folder in (("ct_clip", "CT_CLIP"), ("transformer_maskgit", "transformer_maskgit")):
        bare_package(name, options.clone / folder / name)
    sys.path.append(str(options.clone / "scripts"))
    data, vit, attention, clip = map(
        importlib.import_module,
        ("data_inference_nii", "transformer_maskgit.ctvit", "transformer_maskgit.attention", "ct_clip.ct_clip"),
    )
    for module in (vit, attention):  # they ask for CUDA by name
        vars(module)["torch"] = SimpleNamespace(**vars(torch) | {"device": lambda name: torch.device("cpu")})
    tensors = dict(read_checkpoint(options.checkpoint, options.encoder).tensors)
    tensors.pop("text_transformer.embeddings.position_ids", None)
    bert = write_bert(scratch, options.vocabulary, tensors, "text_transformer")
    tokenizer = transformers.BertTokenizer.from_pretrained(bert, do_lower_case=True)
    _, codes, width = tensors["visual_transformer.vq._codebook.embed"].shape
    head = len(tensors["visual_transformer.enc_spatial_transformer.layers.0.1.q_scale"])
    shared, text_width = tensors["to_text_latent.weight"].shape
    layout = {"image_size": 480, "patch_size": 20, "temporal_patch_size": 10, "spatial_depth": 4, "temporal_depth": 4}
    with mock.patch.object(clip, "BertTokenizer"):  # a download that it never uses
        model = clip.CTCLIP(
            image_encoder=vit.CTViT(dim=width, codebook_size=codes, dim_head=head, heads=8, **layout),
            text_encoder=transformers.BertModel(transformers.BertConfig.from_pretrained(bert)),
            **{"dim_image": 576 * width, "dim_text": text_width, "dim_latent": shared},
        ).eval()
    model.load_state_dict(tensors)
    del tensors
    latents: dict[str, list[Tensor]] = {"to_visual_latent": [], "to_text_latent": []}
    for name, kept in latents.items():
        getattr(model, name).register_forward_hook(lambda _, __, output, kept=kept: kept.append(output))

    def read(path: Path) -> Tensor:
        across, _, along = map(float, nibabel.Nifti1Image.from_filename(path).header.get_zooms())
        row = {"VolumeName": path.name, "RescaleSlope": 1, "RescaleIntercept": 0, "ZSpacing": along}
        table = pandas.DataFrame([row | {"XYSpacing": str([across, across])}])
        return data.CTReportDatasetinfer.nii_img_to_tensor(None, str(path), table)[None]

    def score(pairs: list[list[str]]) -> tuple[Tensor, Tensor, Tensor]:
        tokens = [tokenizer(pair, return_tensors="pt", padding="max_length", max_length=512) for pair in pairs]
        shares = [
            [model(pair, volume, device="cpu").softmax(0)[0] for pair in tokens] for volume in map(read, options.images)
        ]
        images, texts = (torch.nn.functional.normalize(torch.cat(kept)) for kept in latents.values())
        return images[:: len(pairs)], texts[: 2 * len(pairs)], torch.tensor(shares)

    return score


def positive_shares(images: Tensor, texts: Tensor, log_scale: Tensor) -> Tensor:
    return (log_scale.exp() * images @ texts.T).unflatten(1, (-1, 2)).softmax(dim=2)[..., 0]


def bare_package(name: str, folder: Path) -> None:
    """Make a package importable without its `__init__.py`, which would import all that training needs."""
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def write_bert(scratch: Path, vocabulary: Path, tensors: Any, prefix: str) -> Path:
    """A folder that stands for the BERT's repository: a vocabulary and a config."""
    size, width = tensors[f"{prefix}.embeddings.word_embeddings.weight"].shape
    config = {"model_type": "bert", "vocab_size": size, "hidden_size": width, "intermediate_size": 4 * width}
    (scratch / "config.json").write_text(json.dumps(config))
    shutil.copy(vocabulary, scratch / "vocab.txt")
    return scratch


def measure(side: Callable[..., Scorer], options: argparse.Namespace, pairs: list[list[str]]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad(), contextlib.redirect_stdout(None):
        with Stopwatch() as loading:
            score = side(options, Path(scratch))
        with Stopwatch() as scoring:
            outputs = score(pairs)
    named = dict(zip(("images", "texts", "probabilities"), (output.numpy() for output in outputs), strict=True))
    times = {"load": loading.seconds, "wall": scoring.seconds, "cpu": scoring.cpu_seconds}
    return {**times, "peak": own_peak_bytes() / 1e9, "outputs": named}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoder", choices=PUBLISHED)
    parser.add_argument("task", choices=COLLECTIONS)
    parser.add_argument("clone", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--vocabulary", type=Path, required=True)
    parser.add_argument("--concepts", type=int, help="score only the first so many")
    parser.add_argument("--save", type=Path, help="a JSON file for the authors' outputs, as the tests keep them")
    options = parser.parse_args()
    if not options.clone.is_dir():
        parser.error(f"{options.clone} is not a folder. Give a checkout of the authors' repository.")
    prompts = read_yaml(shipped_bundle("vlm_zeroshot") / "configs" / "prompts" / f"{options.task}.yaml")["concepts"]
    pairs = [[concept["positive"][0], concept["negative"][0]] for concept in prompts.values()][: options.concepts]

    authors = authors_ct_clip if options.encoder == "ct_clip" else authors_mammo_clip
    print(f"{len(pairs)} concepts of {len(options.images)} images")
    results = []
    for name, side in (("cbm", ours), ("authors", authors)):
        results.append(in_fresh_process(measure, side, options, pairs))
        print(name.ljust(8), REPORT.format(**results[-1]), flush=True)
    mine, theirs = results
    wall, cpu = (times_as_fast(mine[clock], theirs[clock]) for clock in ("wall", "cpu"))
    print(f"Ours is {wall}, and in CPU time {cpu}.")
    differences = {name: np.abs(value - mine["outputs"][name]).max() for name, value in theirs["outputs"].items()}
    print("Largest differences:", ", ".join(f"{name} {value:.0e}" for name, value in differences.items()))
    if options.save:
        outputs = {name: value.astype(float).round(7).tolist() for name, value in theirs["outputs"].items()}
        options.save.write_text(
            json.dumps({"files": [path.name for path in options.images], "pairs": pairs, **outputs}) + "\n"
        )
    if not all(value <= TOLERANCE for value in differences.values()):
        sys.exit(f"They differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
