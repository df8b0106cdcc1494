"""Every option of a bundle, once: its default, its rule and its meaning."""

from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import AfterValidator, Field, model_validator

from cbm_components.data.manifest import COLUMNS
from cbm_components.data.splits import FOLDS
from cbm_components.data.task.definition import are_concept_names
from cbm_components.model.backbones.base import OWN_BACKBONES
from cbm_components.model.device import usable_device
from cbm_components.model.network import METHODS, VIEWS
from cbm_components.shipped import TASKS
from cbm_components.validation import TRUE_OR_FALSE, Checked, as_list, choice, number, rule, text, whole

PRIOR_SOURCES = ("updated", "data", "annotated", "manual")
SCHEDULES = ("one_cycle", "plateau")


def reads_hidden_labels(prior: str | None, annotation_fraction: float) -> bool:
    return prior == "data" and annotation_fraction < 1


def _option(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


def _are_concepts(names: list[str]) -> bool:
    return bool(names) and are_concept_names(names)


def _is_device(name: str) -> bool:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return name in ("cpu", *gpus) or (name == "cuda" and bool(gpus))


_CONCEPTS = rule(
    f"Use a list of different names, none of them malignancy or {', '.join(COLUMNS)}.", _are_concepts, as_list
)
_DEVICE = rule("Use cpu, or cuda or cuda:N for a GPU that this machine has.", _is_device, str)
_SENTENCE = text("a sentence in quotation marks")
_ABOVE_ZERO = number("a number above 0", lambda value: value > 0)
_RATE = number("a number above 0 and at most 1, such as 1e-4", lambda value: 0 < value <= 1)
_PRIOR = text(
    f"{', '.join(PRIOR_SOURCES)} or the path of a YAML file that exists",
    lambda prior: prior in PRIOR_SOURCES or Path(prior).is_file(),
)
Flag = Annotated[bool, TRUE_OR_FALSE]
_Fraction = Annotated[float, number("a fraction from 0 to 1, such as 0.1 for 10%", lambda value: 0 <= value <= 1)]
_BelowOne = Annotated[float, number("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)]
_Weight = Annotated[float, number("a number of at least 0", lambda value: value >= 0)]
_Epochs = Annotated[int, whole(1, 100_000)]
_Folder = Annotated[str | None, text("a folder's path", lambda path: path and not Path(path).is_file())]
_File = Annotated[str | None, text("the path of a file that exists", lambda path: Path(path).is_file())]


class Recipe(Checked):
    """What decides a trained model, apart from its data. A task's `train.json` states where it differs."""

    concepts: Annotated[list[str], _CONCEPTS] = _option([], "The concept columns, as in `--concepts size,margin`.")
    label_meaning: Annotated[str, _SENTENCE] = _option("", "What `malignant` means in your cohort. Results repeat it.")
    method: Annotated[str, choice(*METHODS)] = _option(
        "hybrid", "`hybrid` (concepts and a prior), `standard` (concepts, no prior) or `blackbox` (no concepts)."
    )
    prior: Annotated[str, _PRIOR] = _option(
        "updated", "Where the prior comes from: `updated`, `data`, `annotated`, `manual` or a YAML file."
    )
    drawings: Annotated[str | None, choice(*TASKS)] = _option(
        None, "Whose drawings teach a hybrid its concepts: `lidc`, `mass`, `calc`, `ultrasound`, or `null` for none."
    )
    annotation_fraction: _Fraction = _option(1.0, "The share of training patients who keep their concept labels.")
    fold: Annotated[int, whole(0, FOLDS - 1)] = _option(
        0, "Which fifth of the training patients validates, from 0 to 4."
    )
    seed: Annotated[int, whole(0)] = _option(0, "Decides the patient draws, the starting weights and the augmentation.")
    annotation_seed: Annotated[int | None, whole(0)] = _option(
        None, "Draws other annotated patients in the same folds."
    )
    evaluate_test: Flag = _option(True, "Whether to score the test split. Turn it off while you compare recipes.")
    phantoms: Annotated[int, whole(20, 100_000)] = _option(400, "How many lesions are drawn if no cohort is given.")

    backbone: Annotated[str, text(f"{', '.join(OWN_BACKBONES)}, densenet121 or a timm model's name")] = _option(
        "convnext_breast", "The image encoder: one of ours, `densenet121` or any timm model's name."
    )
    weights: Annotated[str, text("default, random or a file's path")] = _option(
        "default", "The backbone's start: `default` for its published weights, `random`, or a file."
    )
    init_from: Annotated[str | None, text(f"{', '.join(TASKS)} or the folder of a trained bundle")] = _option(
        None, "A trained model to fine-tune, in place of `--weights`: a shipped one, by its name, or a folder."
    )
    image_size: Annotated[int, whole(16, 2048)] = _option(160, "The side of the crop, in pixels.")
    crop_mm: Annotated[float, _ABOVE_ZERO] = _option(32.0, "Scans only: the side of the crop, in millimeters.")
    centering: Flag = _option(False, "Lung CT only: crop around the nodule's center, as found from the given point.")
    widening: _Weight = _option(0.0, "Lung CT only: the most millimeters that a large nodule adds to `crop_mm`.")
    spatial_dims: Annotated[int, choice(2, 3)] = _option(2, "Scans only: 2 crops a slice, and 3 a cube.")
    specks: _BelowOne = _option(0.0, "Mammograms only: how strongly tiny bright spots are enhanced, from 0 to below 1.")
    upright: Flag = _option(
        False, "`ultrasound`, `picture` and `volume` only: the images have an up and a down, so none is turned."
    )
    views: Annotated[int, choice(*VIEWS)] = _option(1, "How many copies of the crop a prediction averages: 1, 2 or 4.")
    turned_views: Flag = _option(True, "Whether those copies are quarter turns, and not mirror images.")
    dropout: _BelowOne = _option(0.0, "The share of the backbone's features that is dropped in training.")

    frozen: Flag = _option(False, "Leave the backbone as it is, and only fit the heads. No epoch runs.")
    fit_heads: Flag = _option(True, "Fit the heads first, then hold them while the epochs train the backbone.")
    shrinkage: Annotated[float, _ABOVE_ZERO] = _option(1.0, "How strongly that fit draws the heads to their start.")
    prior_coupling: _BelowOne = _option(
        0.7, "How much the diagnoses may teach the concepts in that fit, from 0 to below 1."
    )
    prior_init: Flag = _option(True, "Whether the diagnosis head starts at the prior, and not at random.")

    epochs: _Epochs = _option(6, "The most passes over the training lesions.")
    batch_size: Annotated[int, whole(2, 65_536)] = _option(32, "The most lesions in a step.")
    annotated_per_batch: Annotated[int, whole(0, 65_536)] = _option(
        0, "Repeat annotated lesions until a batch has about this many."
    )
    learning_rate: Annotated[float, _RATE] = _option(2e-4, "The backbone's learning rate.")
    head_learning_rate: Annotated[float, _RATE] = _option(1e-3, "The learning rate of heads that are not fitted first.")
    diagnosis_learning_rate: Annotated[float | None, _RATE] = _option(
        None, "A separate learning rate, with no weight decay, for the diagnosis head."
    )
    weight_decay: _Weight = _option(0.05, "The optimizer's weight decay.")
    schedule: Annotated[str, choice(*SCHEDULES)] = _option(
        "one_cycle", "How the rate changes: `one_cycle` or `plateau`."
    )
    amp: Flag = _option(True, "Run the backbone in 16 bits, on a GPU or on a CPU with native bfloat16.")

    lambda_c: _Weight = _option(3.0, "The weight of the loss on annotated concepts.")
    lambda_d: _Weight = _option(1.0, "The weight of the loss that holds blank concepts to the prior.")
    lambda_r: _Weight = _option(0.3, "The weight of the loss that holds the diagnosis head near the prior.")
    lambda_t: _Weight = _option(1.0, "The weight of a second diagnosis loss, on the annotated concepts themselves.")
    lambda_h: _Weight = _option(1.0, "The weight of the loss that holds blank concepts to what drawings taught.")
    lambda_v: _Weight = _option(10.0, "The weight of the loss that teaches one view the mean of many.")
    sum_cells: Flag = _option(
        True, "Weigh every concept label equally. `false` averages each loss apart, as the paper does."
    )

    corrections: Annotated[str, choice("evidence", "replace")] = _option(
        "evidence", "Whether a reader's answer is `evidence` beside the image, or is to `replace` the probability."
    )

    val_interval: _Epochs = _option(6, "Epochs between validations.")
    checkpoint_interval: _Epochs = _option(1, "Epochs between checkpoints.")
    selection_warmup: Annotated[int | None, whole(0, 100_000)] = _option(
        None, "Keep the epoch with the best validation AUC after this many. `null` keeps the last."
    )
    patience: Annotated[int | None, whole(1, 100_000)] = _option(None, "Stop this many epochs after the best one.")

    @model_validator(mode="after")
    def _require_selection_for_patience(self) -> Self:
        if self.patience and self.selection_warmup is None:
            raise ValueError(
                "--patience needs --selection_warmup: without it the last epoch is kept. Pass --selection_warmup 0."
            )
        return self

    def names_for_paths(self) -> dict[str, str]:
        """What a bundle stores where a start or a prior is a file. A prior file travels as its manual prior."""
        starts = {"weights": self.weights, "init_from": self.init_from}
        names = {option: Path(path).absolute().name for option, path in starts.items() if path}
        return {**names, "prior": self.prior if self.prior in PRIOR_SOURCES else "manual"}


class LocalOptions(Checked):
    """Where, on what and how one run is made. No bundle stores these, and a run resumes though they change."""

    bundle_root: _Folder = _option(None, "The bundle's own folder, which is found from its config.")
    dataset_dir: Annotated[str | None, text("a manifest, or its folder")] = _option(
        None, "A manifest, or the folder that holds it. Without one, generated phantoms are used."
    )
    output_dir: _Folder = _option(None, "Where the results go. For training, by default a new folder in `runs`.")
    overwrite: Flag = _option(False, "Replace earlier results in `--output_dir`.")
    cache_dir: _Folder = _option(None, "Keep crops here between runs. A changed image or setting is cropped again.")
    pixel_mm: Annotated[float | None, _ABOVE_ZERO] = _option(
        None, "A pixel's width in mm, for the rows whose `pixel_mm` is blank."
    )
    allow_flagged: Flag = _option(False, "Go on though many lesions are flagged as doubtful input.")
    device: Annotated[str, _DEVICE, AfterValidator(lambda name: str(usable_device(name)))] = _option(
        "", "`cpu`, `cuda` or `cuda:N`. By default the GPU, if there is one that works."
    )


class Options(Recipe, LocalOptions):
    """All that any of the bundles' configs takes. The rest are for evaluation and for the zero-shot bundle."""

    split: Annotated[str, choice("test", "validation", "all")] = "test"
    recalibrate_to: _Folder = None
    cohort_label_meaning: Annotated[str | None, _SENTENCE] = None
    standard_model: Annotated[str | None, text("the folder of a trained standard CBM")] = None
    encoder: Annotated[str | None, text("mammo_clip_b5, mammo_clip_b2 or ct_clip")] = None
    presentation: Annotated[str, text("lesion or whole")] = "lesion"
    checkpoint: _File = None
    vocabulary: _File = None
    prompts: _File = None


OPTIONS = Options.model_fields
# Taken exactly as typed: `2024_01` is a folder's name, not a number.
TEXT_OPTIONS = {name for name, field in OPTIONS.items() if field.annotation in (str, str | None)}
