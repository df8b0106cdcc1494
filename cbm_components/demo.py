"""`cbm demo`: adapt the included nodule model to phantoms, and explain one that it has not seen."""

import tempfile
from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import METRICS
from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.data import flags
from cbm_components.data.manifest import MANIFEST, read_manifest
from cbm_components.data.phantoms import write_phantoms
from cbm_components.files import read_json, write_bytes
from cbm_components.spelling import command_line
from cbm_components.training.train import train

# Phantoms are unlike the real nodules that the model knows, so it would flag many.
_OPTIONS: dict[str, Any] = {"annotation_fraction": 0.2, "views": 1, "allow_flagged": True}
_PLAIN_CANCER = ("obvious", "large", "spiculation")
_REPORT = "phantom-report.html"


def run_demo(output_dir: str | None = None, *, overwrite: bool = False) -> None:
    flags.logger.disabled = True  # a list of flagged phantoms would only alarm
    try:
        # From the included model, so that nothing is downloaded.
        model = train("lidc", recipe="quick", init_from="lidc", output_dir=output_dir, overwrite=overwrite, **_OPTIONS)
    finally:
        flags.logger.disabled = False
    bundle = model.bundle.root
    counts, test = map(read_json(bundle / METRICS).__getitem__, ("train", "test"))
    print(
        f"Fitted the included model's heads to {counts['patients']} generated phantoms of lung nodules, "
        f"{counts['annotated_patients']} of them with concept labels.\n"
        f"On {test['lesions']} others: diagnosis AUC {test['diagnosis_auc']:.2f}, "
        f"mean concept AUC {test['concept_auc']:.2f}."
    )
    image, drawn = _save_test_phantom(bundle, model.concepts)
    explanation = model.explain(image)
    model.write_report(explanation, bundle / _REPORT)
    again = command_line(["cbm", "predict", str(bundle), str(image), "--correct", "lobulation=1"])
    print(
        f"One of those others was drawn as {drawn}.",
        explanation,
        f"The model knows only phantoms and refuses real images. {RESEARCH_ONLY}\nTo disagree with it: {again}",
        f"Open the explanation in a browser: {bundle / _REPORT}",
        sep="\n\n",
    )


def _save_test_phantom(bundle: Path, concepts: list[str]) -> tuple[Path, str]:
    """Put the first plain cancer of the test split beside the model, and say what was drawn in it."""
    columns = [*map(concepts.index, _PLAIN_CANCER), -1]
    with tempfile.TemporaryDirectory() as folder:
        write_phantoms(folder, concepts, count=120)
        tested = (row for row in read_manifest(Path(folder, MANIFEST), concepts) if row.split == "test")
        lesion = next(row for row in tested if all(row.labels[column] for column in columns))
        write_bytes(bundle / lesion.image.name, lesion.image.read_bytes())
    present = [name for name, label in zip(concepts, lesion.labels, strict=False) if label]
    return bundle / lesion.image.name, f"malignant: {', '.join(present)}"
