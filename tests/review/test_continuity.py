from contextlib import closing

from cbm_components.review.cohort import identity_of
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import Assignment, Decision, Review
from cbm_components.review.workspace import Workspace, export_store
from tests.helpers import refused


def store_of_another_model(model, cohort, *, blind=False):
    """It has a running study, an accepted retraining and one read, all of the model `earlier`."""
    with closing(Workspace(model, cohort / "manifest.csv", cohort / "reviews")) as workspace:
        case_id = next(iter(workspace.cohort.lesions))
        read = Review(case_id, "Al", 1, {"large": 1}, blind, "earlier", identity_of(workspace.cohort[case_id]), "2999")
        workspace.store.add(Decision("earlier", 1, True, "Al"), Assignment("blind_first", "Al"), read)
    return model, cohort / "manifest.csv", cohort / "reviews"


def test_a_running_study_is_not_continued_with_another_model_but_can_be_exported(nodule_model, cohort, tmp_path):
    arguments = store_of_another_model(nodule_model, cohort)
    with refused("running study", "earlier", "--export"):
        Workspace(*arguments)
    export_store(*arguments, tmp_path / "out", None)
    assert "1 of the reads with a model had another one" in (tmp_path / "out" / "readers.html").read_text()
    ReviewStore(cohort / "reviews").add(Assignment(None, "Al"))
    Workspace(*arguments).close()


def test_blind_reads_go_on_with_another_model_and_its_unserved_retraining_is_named(nodule_model, cohort, caplog):
    Workspace(*store_of_another_model(nodule_model, cohort, blind=True)).close()
    assert "Retraining 1 of the model earlier was accepted" in caplog.text
