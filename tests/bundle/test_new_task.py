import pytest

from cbm_components import load_model, read_task
from cbm_components.cli import main
from tests.helpers import BUNDLES, edit_manifest, read_json, refused, train

MEANING = "Cancer at resection."


def new(*concepts, task="lidc", meaning=MEANING):
    main(["new", task, "my task", "--concepts", ",".join(concepts), "--label_meaning", meaning])


def test_a_new_task_trains_once_its_prior_is_filled_in(tmp_path, cohort):
    new("Big One", "no", "edge: spiky")
    edit_manifest(cohort, lambda row: {"big_one": row["large"], "No": "", "edge: spiky": row["spiculation"]})
    bundle = tmp_path / "my task"
    with refused("Big One: benign", "no: malignant", "edge: spiky: benign"):
        train(tmp_path / "run", bundle, dataset_dir=cohort, prior="manual")
    prior = bundle / "configs" / "manual_prior.yaml"
    prior.write_text(prior.read_text().replace("benign:", "benign: 0.1").replace("malignant:", "malignant: 0.6"))
    train(tmp_path / "run", bundle, dataset_dir=cohort, prior="manual")
    model = load_model("run")
    assert model.concepts == ["Big One", "no", "edge: spiky"]
    assert (model.info.name, model.info.label_meaning) == ("my task", MEANING)
    assert "Too few validation labels to judge: " in (card := (tmp_path / "run/docs/README.md").read_text())
    assert "`no`" in card.partition("## Failure modes")[2]


@pytest.mark.parametrize("task", ["lidc", "mass", "calc", "ultrasound"])
def test_a_new_task_claims_nothing_of_the_shipped_one(tmp_path, task):
    new("halo", task=task)
    files = [path for path in (tmp_path / "my task").rglob("*") if path.is_file()]
    assert not [
        path
        for path in files
        if any(word in path.read_text() for word in ("LIDC", "CBIS", "BrEaST", "USG", '_auc": 0'))
    ]
    assert read_json(tmp_path / "my task/configs/inference.json")["concepts"] == "$@task.concept_names"
    assert read_task("my task").concept_names == ["halo"]
    with refused("not a trained bundle"):
        load_model("my task")


@pytest.mark.parametrize(
    ("concepts", "phrase"), [(["a", "A"], "different names"), (["split"], "different names"), (["% solid"], "code")]
)
def test_bad_names_are_refused(tmp_path, concepts, phrase):
    with pytest.raises(SystemExit, match=phrase):
        new(*concepts)
    assert not list(tmp_path.iterdir())


def test_a_folder_is_never_replaced(tmp_path):
    (tmp_path / "my task").mkdir()
    with pytest.raises(SystemExit, match="my task exists"):
        new("halo")


def test_path_names_the_shipped_bundle(capsys):
    main(["path", "mass"])
    assert capsys.readouterr().out == f"{BUNDLES / 'mass'}\n"
