"""Whether a model's maps lie on their concepts in held-out drawings, and hold on real lesions that are not test."""

import argparse
import copy
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.harness.timing import Stopwatch
from cbm_components import LesionDataset, load_cohort, load_model, reuse_freed_memory
from cbm_components.data.drawings.crops import FIRST_HELD_OUT, drawn_crops
from cbm_components.data.manifest import BadRow, ManifestRows
from cbm_components.data.partition import held_out_patients
from cbm_components.explain.maps.mapper import Mapper, passes
from cbm_components.explain.model import Model

FIRST_DRAWING = FIRST_HELD_OUT + 2000  # the method, and the concepts that get no map, were chosen on earlier ones


def mean(values: Iterable[float], form: str = ".0%") -> str:
    found = list(values)
    return format(np.mean(found), form) if found else "none"


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one.ravel(), other.ravel())[0, 1])


def one_view(mapper: Mapper, image: Tensor, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The maps that are shown."""
    located = mapper.locate(image)
    chances = dict(zip(mapper.network.concepts, located.logits.sigmoid().tolist(), strict=True))
    drawn = {name: mapper.checked(name, chances[name], image, lambda: located) for name in names}
    return {name: one.values for name, one in drawn.items() if not one.missing}


def on_drawings(model: Model, names: list[str], indices: range) -> None:
    """A peak counts within one pixel of the place. Chance is the share of the crop in which it would."""
    mapper = model.mapper
    drawn = drawn_crops(
        str(mapper.subject), list(map(mapper.info.task.drawing_of, names)), model.preprocessing, indices
    )
    hits: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    wrongly_shown: dict[str, list[bool]] = {name: [] for name in names}
    for index, (image, places) in enumerate(zip(*drawn, strict=True)):
        near = dict(zip(names, F.max_pool2d(places[:-1].float(), 3, 1, 1).flatten(1), strict=True))
        for name, values in mapper.locate(image).maps.items():
            if near[name].any():
                hits[name].append((float(near[name][values.argmax()]), float(near[name].mean())))
        if index < max(1, len(indices) // 4):  # the checks take the most time
            absent = [name for name in names if not near[name].any() and not mapper.why_never(name)]
            shown = one_view(mapper, image, absent)
            for name in absent:
                wrongly_shown[name].append(name in shown)
    mapped = [name for name in names if not mapper.why_never(name)]
    print("| Concept | Drawings | Peak on it | By chance | Map though absent |")
    for title, members in (*((name, [name]) for name in names), ("all that have maps", mapped)):
        found = [pair for name in members for pair in hits[name]]
        wrong = mean(shown for name in members for shown in wrongly_shown[name])
        print(f"| {title} | {len(found)} | {mean(hit for hit, _ in found)} | {mean(by for _, by in found)} | {wrong} |")


def on_real_lesions(mapper: Mapper, cohort: LesionDataset, names: list[str], count: int) -> None:
    """On lesions labelled with the concept, whatever the model makes of them, and before any map is withheld."""
    print("| Concept | Lesions | Logit falls there | Elsewhere | Passes the check | Shown |")
    rows: dict[str, list[tuple[float, ...]]] = {}
    for name in names:
        images = cohort.images[cohort.labels[:, list(cohort.concepts).index(name)] == 1]
        rows[name] = []
        for image in images[torch.randperm(len(images))[:count]]:
            located = mapper.locate(image)
            chance = float(located.logits[mapper.network.concepts.index(name)].sigmoid())
            is_shown = not mapper.checked(name, chance, image, lambda: located).missing  # noqa: B023
            rows[name].append((*(falls := mapper.falls(image, located, name)), passes(*falls), is_shown))
    for name, found in (rows | {"all that have maps": [row for some in rows.values() for row in some]}).items():
        cells = (mean((row[column] for row in found), form) for column, form in enumerate((".2f", ".2f", ".0%", ".0%")))
        print(f"| {name} | {len(found)} | {' | '.join(cells)} |")


def against_other_maps(mapper: Mapper, images: Tensor) -> None:
    shown = [one_view(mapper, image, mapper.network.concepts) for image in images]
    pairs = [correlation(*pair) for maps in shown for pair in combinations(maps.values(), 2)]
    print(f"Two concepts' maps of one lesion correlate {mean(pairs, '.2f')} ({len(pairs)} pairs).")
    for part in ("concept_head", "backbone.model.stages.2"):
        shuffled = Mapper(copy.deepcopy(mapper.network), mapper.info)
        shuffle(shuffled.network.get_submodule(part))
        alike, kept = [], []
        for image, maps in zip(images, shown, strict=True):
            after, still = shuffled.locate(image).maps, one_view(shuffled, image, maps)
            alike += [correlation(values, after[name].cpu().numpy()) for name, values in maps.items()]
            kept += [name in still for name in maps]
        print(f"With {part} shuffled, {mean(kept)} of {len(kept)} maps are still shown, and all correlate", end=" ")
        print(f"{mean(alike, '.2f')} with what they were.")


@torch.no_grad()
def shuffle(module: nn.Module) -> None:
    for weights in module.parameters():
        if weights.dim() > 1:
            weights.copy_(weights.flatten()[torch.randperm(weights.numel())].view(weights.shape))


def time_reports(model: Model, dataset_dir: Path, cases: set[str]) -> None:
    lesions = (row for row in ManifestRows(dataset_dir, task=model.bundle.task) if row.case_id in cases)
    seconds = []
    with TemporaryDirectory() as folder:
        for explanation in list(model.explain_rows(lesions)):
            if not isinstance(explanation, BadRow):
                with Stopwatch() as watch:
                    model.write_report(explanation, Path(folder, "page.html"))
                seconds.append(watch.cpu_seconds)
    print(f"A report with its maps takes {np.median(seconds):.2f} s of CPU, and at most {max(seconds):.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("--drawings", type=int, default=300)
    parser.add_argument("--first_drawing", type=int, default=FIRST_DRAWING)
    parser.add_argument("--lesions", type=int, default=15, help="real ones, for each concept")
    options = parser.parse_args()
    reuse_freed_memory()
    torch.manual_seed(0)
    model = load_model(options.model, "cpu")
    if not model.mapper.subject:
        raise SystemExit(f"{options.model} has no maps.")
    placed = list(model.mapper.locate(torch.zeros(1, *model.preprocessing.shape)).maps)
    on_drawings(model, placed, range(options.first_drawing, options.first_drawing + options.drawings))

    cohort = load_cohort(
        dataset_dir=options.dataset_dir,
        concepts=model.concepts,
        preprocessing=model.preprocessing,
        task=model.bundle.task,
    )
    cohort = cohort.of_patients(cohort.patients - held_out_patients(cohort.cases, model.bundle.training["seed"]))
    on_real_lesions(
        model.mapper, cohort, [name for name in placed if not model.mapper.why_never(name)], options.lesions
    )
    sample = cohort.of_rows(torch.randperm(len(cohort))[: 2 * options.lesions].tolist())
    against_other_maps(model.mapper, sample.images)
    time_reports(model, options.dataset_dir, {case.case_id for case in sample.cases[:10]})


if __name__ == "__main__":
    main()
