"""`cbm demo`: train the nodule bundle on phantoms, and explain one that it has not seen."""

import contextlib
import io
import json
import shlex
import tempfile
from pathlib import Path

from monai.bundle import ConfigWorkflow

from cbm_components.bundle.facts import RESEARCH_ONLY
from cbm_components.bundle.shipped import shipped_bundle
from cbm_components.data.manifest import MANIFEST, read_manifest
from cbm_components.data.phantoms import write_phantoms
from cbm_components.explain.model import load_model
from cbm_components.files import replacing

_ANNOTATION_FRACTION = 0.2
_REPORT = "phantom-report.html"


def run_demo(output_dir: str | None = None, *, overwrite: bool = False) -> None:
    bundle = _train(output_dir, overwrite)
    model = load_model(bundle)
    image, drawn = _save_test_phantom(bundle, model.concepts)
    explanation = model.explain(image)
    model.write_report(explanation, bundle / _REPORT)
    again = shlex.join(["cbm", "predict", str(bundle), str(image), "--correct", "spiculation=0"])
    print(
        f"One of those others was drawn as {drawn}.",
        explanation,
        f"The model knows only phantoms and refuses real images. {RESEARCH_ONLY}\nTo disagree with it: {again}",
        f"Open the explanation in a browser: {bundle / _REPORT}",
        sep="\n\n",
    )


def _train(output_dir: str | None, overwrite: bool) -> Path:
    source = shipped_bundle("lidc")
    workflow = ConfigWorkflow(
        [str(source / "configs" / name) for name in ("train.json", "scratch.json")],  # so that nothing is downloaded
        bundle_root=str(source),
        output_dir=output_dir,
        overwrite=overwrite,
        annotation_fraction=_ANNOTATION_FRACTION,
    )
    workflow.initialize()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        workflow.run()
    train, test = map(json.loads(printed.getvalue()).get, ("train", "test"))
    print(
        f"Trained on {train['patients']} generated phantoms of lung nodules, {train['annotated_patients']} of them "
        f"with concept labels.\nOn {test['lesions']} others: diagnosis AUC {test['diagnosis_auc']:.2f}, "
        f"mean concept AUC {test['concept_auc']:.2f}."
    )
    return workflow.parser.get_parsed_content("run_folder").path


def _save_test_phantom(bundle: Path, concepts: list[str]) -> tuple[Path, str]:
    """Put the first phantom of the test split beside the model, and say what was drawn in it."""
    with tempfile.TemporaryDirectory() as folder:
        write_phantoms(folder, concepts, count=4)
        lesion = next(row for row in read_manifest(Path(folder, MANIFEST), concepts) if row.split == "test")
        with replacing(bundle / lesion.image.name) as partial:
            partial.write_bytes(lesion.image.read_bytes())
    present = [name for name, label in zip(concepts, lesion.labels, strict=False) if label]
    return bundle / lesion.image.name, f"{'malignant' if lesion.labels[-1] else 'benign'}: {', '.join(present)}"
