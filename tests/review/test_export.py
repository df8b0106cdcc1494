import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from monai.bundle import run

from cbm_components import CTCrop, Partition, load_cohort
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.cli import main
from cbm_components.model.priors import read_prior
from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.review.export import export_reviews
from cbm_components.review.served import ServedModel
from cbm_components.review.store import ReviewStore
from cbm_components.review.workspace import export_store, open_cohort
from tests.helpers import NODULE, edit_manifest, read_json, read_rows, refused, train, write_rows
from tests.review.serving import in_thread

SEEN = {"blind": False, "model": "0" * 12}


@pytest.mark.parametrize("has_split", [True, False])
def test_patients_have_the_roles_that_training_gives_them(cohort, concepts, has_split):
    rows = [{key: row[key] for key in row.keys() - {"split"}} for row in read_rows(cohort / "manifest.csv")]
    if has_split:
        rows = [{**row, "split": "test" if row["patient_id"].endswith("1") else "train"} for row in rows]
    write_rows(cohort / "manifest.csv", rows)
    lesions = load_cohort(dataset_dir=cohort, concepts=concepts, preprocessing=CTCrop(image_size=16))
    partition = Partition(cohort=lesions, seed=3, fold=2)
    expected = {patient: role for role in ("train", "validation", "test") for patient in vars(partition)[role].patients}
    assert Cohort(cohort / "manifest.csv", concepts, seed=3, fold=2).roles == expected


def train_as_printed(command):
    words = shlex.split(command)[5:]
    options = {flag[2:]: yaml.safe_load(value) for flag, value in zip(words[::2], words[1::2], strict=True)}
    run("training", **options, epochs=1, output_dir="trained")


def test_an_export_of_a_grown_manifest_with_no_split_trains_with_the_reviews_roles(cohort, tmp_path):
    manifest, rows = cohort / "manifest.csv", read_rows(cohort / "manifest.csv")
    write_rows(manifest, [{**row, "split": "train"} for row in rows[:40]])
    train(tmp_path / "model", dataset_dir=cohort)
    validated = {row["case_id"] for row in read_rows(tmp_path / "model/predictions.csv")}
    trained = {row["patient_id"] for row in rows[:40] if row["case_id"] not in validated}
    write_rows(manifest, [{key: row[key] for key in row if key != "split"} for row in rows])
    served = ServedModel(tmp_path / "model")
    reviewed = open_cohort(manifest, served, manifest.parent / "reviews")
    assert {reviewed.roles[patient] for patient in trained} == {"train"}

    annotations = Annotations(reviewed, ReviewStore(tmp_path))
    train_as_printed(export_reviews(Path("out"), annotations, served.model.bundle))
    scored = {row["case_id"]: row["split"] for row in read_rows(Path("trained/predictions.csv"))}
    assert scored == {one.case_id: role for role in ("validation", "test") for one in reviewed.with_role(role)}
    assert set(scored.values()) == {"validation", "test"}


def test_a_restart_reads_only_changed_images_to_divide_the_patients(nodule_model, cohort, tmp_path, monkeypatch):
    served, read = ServedModel(nodule_model), []
    roles = open_cohort(cohort / "manifest.csv", served, tmp_path).roles
    monkeypatch.setattr("cbm_components.review.cohort.image_digest", lambda image, _: read.append(image.name) or "")
    assert open_cohort(cohort / "manifest.csv", served, tmp_path).roles == roles
    (cohort / "phantom-0007.nii").touch()
    open_cohort(cohort / "manifest.csv", served, tmp_path)
    assert read == ["phantom-0007.nii"]


def test_an_export_trains_with_the_printed_command(unannotated, open_annotations, nodule_model, tmp_path, capsys):
    annotations = open_annotations()
    cases = [lesion.case_id for lesion in annotations.cohort.with_role("train")[:5]]
    for case_id in cases:
        annotations.save(case_id, "Ann", {"spiculation": 1, "round": "unsure"}, **SEEN)
    main(["review", str(nodule_model), str(unannotated), "--store", str(tmp_path), "--export", "my export"])
    rows = read_rows(Path("my export/manifest.csv"))
    assert {row["case_id"] for row in rows if row["spiculation"] == "1"} == set(cases)
    assert not any(row["round"] for row in rows)

    train_as_printed(capsys.readouterr().out)
    assert read_json("trained/metrics.json")["train"]["annotated_lesions"] == 5


def test_the_prior_counts_complete_reads_of_training_patients_alone(
    unannotated, open_annotations, nodule_model, concepts
):
    annotations, bundle = open_annotations(), TrainedBundle(nodule_model)

    def exported_prior(name):
        export_reviews(Path(name), annotations, bundle)
        return yaml.safe_load(Path(name, "prior.yaml").read_text())["concepts"]["spiculation"]

    stated = bundle.training["prior_values"]["spiculation"]
    benign = [lesion for lesion in annotations.cohort.with_role("train") if not lesion.labels[-1]]
    for lesion in benign:
        annotations.save(lesion.case_id, "Ann", {"spiculation": 1}, **SEEN)
    for lesion in annotations.cohort.with_role("validation", "test"):
        annotations.save(lesion.case_id, "Ann", dict.fromkeys(concepts, 1), **SEEN)
    assert exported_prior("corrected") == {"benign": stated["benign"], "malignant": stated["malignant"]}
    for lesion in benign[:10]:
        annotations.save(lesion.case_id, "Ann", dict.fromkeys(concepts, 1), **SEEN)
    halfway = {"benign": (stated["benign"] + 1) / 2, "malignant": stated["malignant"]}
    assert exported_prior("read") == pytest.approx(halfway, abs=1e-6)


@pytest.mark.parametrize("benign", [0, None])
def test_a_concept_that_is_never_seen_gets_no_diagnosis_weight(cohort, open_annotations, nodule_model, benign):
    edit_manifest(cohort, lambda row: {"spiculation": 0})
    bundle = TrainedBundle(nodule_model)
    bundle.training["prior_values"]["spiculation"] = {"benign": benign, "malignant": None}
    export_reviews(Path("out"), open_annotations(), bundle)
    assert read_prior("out/prior.yaml", ["spiculation"], 0.5).weight == 0


def test_the_command_names_its_own_model_from_any_folder(open_annotations, nodule_model):
    shutil.copytree(nodule_model, "lidc")
    words = shlex.split(export_reviews(Path("out"), open_annotations(), TrainedBundle("./lidc")))
    for flag, name in (("--init_from", "lidc"), ("--dataset_dir", "out")):
        assert words[words.index(flag) + 1] == str(Path.cwd() / name)


def test_an_export_never_replaces_a_manifest(cohort, open_annotations, nodule_model):
    store = open_annotations().store.path.parent
    with refused("manifest.csv exists", "new folder"):
        export_store(nodule_model, cohort / "manifest.csv", store, cohort, None)


def test_lesions_with_no_diagnosis_are_reviewed_and_exported_but_not_trained_on(nodule_model, scan, tmp_path):
    row = {"case_id": "=1+1", "patient_id": "007", "image": scan.name, **dict(zip("xyz", NODULE, strict=True))}
    write_rows(tmp_path / "manifest.csv", [{**row, "split": "test"}])
    with in_thread(nodule_model, tmp_path) as api:
        assert api.save("=1+1", {"large": 1}).ok
        refusal = api.ask("POST", "/train/nodules")
        manifest = Path(api.json("POST", "/review/export")["folder"], "manifest.csv")
    assert (refusal.status_code, "patient_id and malignant" in refusal.text) == (422, True)
    (exported,) = read_rows(manifest)
    assert [exported[key] for key in ("case_id", "patient_id", "large", "malignant")] == ["'=1+1", "007", "1", ""]
    (lesion,) = Cohort(manifest, ["large"], seed=0, fold=0).lesions.values()
    assert (lesion.case_id, lesion.image.resolve(), lesion.center, lesion.split) == (
        "=1+1",
        scan.resolve(),
        NODULE,
        "test",
    )
