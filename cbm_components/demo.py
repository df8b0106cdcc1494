"""`cbm demo`: train the nodule bundle on phantoms, and explain a few that it has not seen."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from cbm_components.bundle.shipped import shipped_bundle
from cbm_components.explain.explanation import explain
from cbm_components.explain.predictions import predict
from cbm_components.model.priors import PRESENT_ABOVE

_ANNOTATION_FRACTION = 0.2
_EXPLAINED = 3


def run_demo(output_dir: str | None = None, *, overwrite: bool = False) -> None:
    training = _open(
        shipped_bundle("lidc"),
        "train.json",
        output_dir=output_dir,
        overwrite=overwrite,
        annotation_fraction=_ANNOTATION_FRACTION,
    )
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        training.run()
    metrics, bundle = json.loads(printed.getvalue()), training.parser.get_parsed_content("run_folder").path
    train, test = metrics["train"], metrics["test"]
    print(
        f"Trained on {train['patients']} generated phantoms of lung nodules, {train['annotated_patients']} of them "
        f"with concept labels.\nOn {test['lesions']} others: diagnosis AUC {test['diagnosis_auc']:.2f}, "
        f"mean concept AUC {test['concept_auc']:.2f}."
    )

    evaluator = _open(bundle, "evaluate.json", device="cpu").parser.get_parsed_content("evaluator")
    predictions = predict(evaluator)
    dataset = predictions.dataset
    for case, labels, logits in zip(dataset.cases[:_EXPLAINED], dataset.labels, predictions.logits, strict=False):
        drawn = [name for name, label in zip(dataset.concepts, labels[:-1], strict=True) if label > PRESENT_ABOVE]
        print(f"\n{case.case_id}, drawn as {'malignant' if labels[-1] else 'benign'} with: {', '.join(drawn)}")
        print(explain(evaluator.network, logits[:-1].sigmoid()))
    print(
        "\nThe contributions and the baseline add up to the logit of malignancy."
        f"\nThe model is in {bundle}. It knows only phantoms and refuses real images. For research use only."
    )


def _open(bundle: Path, config: str, **overrides: Any) -> ConfigWorkflow:
    workflow = ConfigWorkflow(str(bundle / "configs" / config), bundle_root=str(bundle), **overrides)
    workflow.initialize()
    return workflow
