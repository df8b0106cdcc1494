import math
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.review.store import STORE, Review, ReviewStore
from tests.helpers import edit_manifest, refused

CASE = "phantom-0003"
SEEN = {"blind": False, "model": "0" * 12}


def labels_of(annotations, kind="labeled"):
    labels = getattr(annotations, kind)(annotations.cohort[CASE]).labels
    return {name: x for name, x in zip(annotations.cohort.concepts, labels, strict=False) if not math.isnan(x)}


def test_only_answers_become_labels_and_readers_are_averaged(unannotated, open_annotations):
    annotations = open_annotations()
    annotations.save(CASE, "Ann", {"Round": 1, "large": "unsure", "obvious": 1}, **SEEN)
    annotations.save(CASE, "Bo", {"round": 0, "obvious": "unsure"}, **SEEN)
    assert labels_of(open_annotations()) == {"round": 0.5, "obvious": 1}
    annotations.save(CASE, "Bo", {}, **SEEN)
    assert labels_of(open_annotations()) == {"round": 1, "obvious": 1}
    assert [(review.reader, review.version) for review in annotations.store.history(CASE)] == [
        ("Ann", 1),
        ("Bo", 1),
        ("Bo", 2),
    ]


def test_a_correction_replaces_the_manifests_cell_but_is_no_complete_read(open_annotations, concepts):
    annotations = open_annotations()
    given = labels_of(annotations)
    corrected = {**given, "round": 1 - given["round"]}
    annotations.save(CASE, "Ann", {"round": corrected["round"]}, **SEEN)
    assert (labels_of(annotations), labels_of(annotations, "completely_read")) == (corrected, given)
    annotations.save(CASE, "Ann", {**dict.fromkeys(concepts, "unsure"), "round": corrected["round"]}, **SEEN)
    assert labels_of(annotations, "completely_read") == corrected


def test_a_stale_save_is_refused_and_a_repeated_one_is_harmless(open_annotations):
    annotations = open_annotations()
    for _ in range(2):
        annotations.save(CASE, "Ann", {"round": 1}, version=1, **SEEN)
    with refused("version 1", "another window"):
        annotations.save(CASE, "Ann", {"round": 0}, version=1, **SEEN)
    assert [review.answers for review in annotations.store.history(CASE)] == [{"round": 1}]


def test_simultaneous_saves_are_all_kept(open_annotations):
    annotations = open_annotations()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: annotations.save(CASE, f"reader {n % 4}", {"round": n / 40}, **SEEN), range(40)))
    assert sorted(review.answers["round"] for review in annotations.store.history(CASE)) == [n / 40 for n in range(40)]
    assert open_annotations().current == annotations.current


def test_a_read_that_has_seen_the_model_never_becomes_blind(open_annotations):
    annotations = open_annotations()
    for blind in (True, False, True):
        annotations.save(CASE, "Ann", {"round": 1}, blind=blind, model="0" * 12)
    assert [review.blind for review in annotations.store.history(CASE)] == [True, False, False]


def test_a_review_does_not_pass_to_another_image_that_takes_its_name(unannotated, open_annotations):
    open_annotations().save(CASE, "Ann", {"round": 1}, **SEEN)
    manifest = (unannotated / "manifest.csv").read_bytes()
    (unannotated / "other.nii").write_bytes((unannotated / "phantom-0004.nii").read_bytes())
    edit_manifest(unannotated, lambda row: {"image": "other.nii"} if row["case_id"] == CASE else {})
    annotations = open_annotations()
    assert labels_of(annotations) == {}
    assert f"such as {CASE!r}" in annotations.summary()
    annotations.save(CASE, "Ann", {"large": 0}, **SEEN)
    (unannotated / "manifest.csv").write_bytes(manifest)
    assert labels_of(open_annotations()) == {"round": 1}


def test_a_review_outlasts_the_naming_of_its_patient_but_passes_to_no_other(unannotated, open_annotations):
    def with_patient(name):
        edit_manifest(unannotated, lambda row: {"patient_id": name} if row["case_id"] == CASE else {})
        return open_annotations()

    with_patient(CASE).save(CASE, "Ann", {"round": 1}, **SEEN)
    named = with_patient("first")
    assert labels_of(named) == {"round": 1}
    named.save(CASE, "Bo", {"large": 1}, **SEEN)
    assert "large" not in labels_of(with_patient("second"))
    assert labels_of(with_patient("first")) == {"round": 1, "large": 1}


def test_a_model_with_other_concepts_erases_no_answer(unannotated, open_annotations, tmp_path):
    open_annotations().save(CASE, "Ann", {"round": 1}, **SEEN)
    other = Annotations(Cohort(unannotated / "manifest.csv", ["large"], seed=0, fold=0), ReviewStore(tmp_path))
    other.save(CASE, "Ann", {"large": 0}, **SEEN)
    assert labels_of(open_annotations()) == {"round": 1, "large": 0}


def test_a_store_of_format_1_opens_whole(unannotated, open_annotations, tmp_path):
    shutil.copy(Path(__file__).parent / "stored" / "format_1.sqlite", tmp_path / STORE)
    annotations = open_annotations()
    first, *later = annotations.store.history(CASE)
    lesion = '["phantom-0003.nii", null, null, null]'
    assert first == Review(CASE, "reader 1", 1, {"round": 1}, True, "0123456789ab", lesion, first.saved_at)
    assert [(review.reader, review.version) for review in later] == [("reader 1", 2), ("reader 2", 1)]
    assert labels_of(annotations) == {"round": 0.5, "spiculation": 1}
    assert annotations.store.decisions("0123456789ab") == [(1, False), (2, True)]


@pytest.mark.parametrize(("damage", "cause"), [("later", "format version 3"), ("garbled", "not a database")])
def test_a_store_that_cannot_be_read_is_refused_untouched(tmp_path, damage, cause):
    path = ReviewStore(tmp_path).path
    if damage == "later":
        sqlite3.connect(path, isolation_level=None).execute("PRAGMA user_version = 3")
    else:
        path.write_bytes(b"notes" * 200)
    content = path.read_bytes()
    with refused(str(path), cause):
        ReviewStore(tmp_path)
    assert path.read_bytes() == content
