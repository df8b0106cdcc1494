import json
import os
import statistics
import subprocess
import sys

import pytest

from cbm_components import extras
from cbm_components.data.collections.lidc_nodules import read_nodules
from tests.data.collections.sources import add_scan, outline
from tests.helpers import config_of, read_rows, refused


@pytest.mark.parametrize(
    ("label", "rating", "present", "absent"),
    [
        ("malignant", "malignancy", (3, 4), (2, 3)),
        ("obvious", "subtlety", (3, 3), (2, 3)),
        ("calcification", "calcification", (5, 6), (6, 6)),
        ("round", "sphericity", (4, 4), (3, 4)),
        ("well_defined_margin", "margin", (4, 4), (3, 4)),
        ("lobulation", "lobulation", (3, 3), (2, 3)),
        ("spiculation", "spiculation", (3, 3), (2, 3)),
        ("large", "radius", (2, 3), (2, 2)),  # 10 and 8 mm
    ],
)
def test_each_threshold_applies_to_the_median(database, label, rating, present, absent):
    for number, values in enumerate((present, absent), 1):
        add_scan(database, number, [outline(**{rating: value}) for value in values])
    assert [nodule.labels[label] for nodule in read_nodules()] == [1, 0]


def test_a_rating_outside_its_scale_is_unknown_and_counted(database):
    add_scan(database, 1, [outline(spiculation=0, margin=6), outline(spiculation=3, margin=None)])
    add_scan(database, 2, [outline(malignancy=0)])
    first, second = read_nodules()
    assert (first.labels["spiculation"], first.labels["well_defined_margin"], first.off_scale) == (1, None, 3)
    assert first.reason_to_exclude is None
    assert "no malignancy rating" in second.reason_to_exclude


def test_the_tolerance_shrinks_until_neighbors_part_and_touching_outlines_are_listed(database):
    add_scan(database, 1, [outline(30)] * 3 + [outline(37)] * 2)
    add_scan(database, 2, [outline(30)] * 2 + [outline(37)] * 2)
    add_scan(database, 3, [outline(30)] * 3 + [outline(34)] * 2)
    nodules = read_nodules()
    assert [nodule.annotation_ids for nodule in nodules] == [[1, 2, 3], [4, 5], [6, 7, 8, 9], [10, 11, 12, 13, 14]]
    assert [bool(nodule.reason_to_exclude) for nodule in nodules] == [False, False, False, True]
    assert "annotations 10 11 12 13 14" in nodules[-1].reason_to_exclude


def test_nodules_are_numbered_from_the_feet_and_on_through_a_second_scan(database):
    add_scan(database, 1, [outline(height=-120), outline(height=-180)])
    add_scan(database, 2, [outline()], patient=1)
    assert [(nodule.case_id[-6:], nodule.center) for nodule in read_nodules()] == [
        ("0001_0", (30, 20, -180)),
        ("0001_1", (30, 20, -120)),
        ("0001_2", (30, 20, -152)),
    ]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with refused("needs pylidc", "pip install --editable '.[lidc]'"):
        read_nodules()


def test_pylidcs_own_annotations_are_read_without_importing_it_or_writing_home(tmp_path):
    program = """
import json, sys, numpy
from cbm_components.data.collections.lidc_nodules import read_nodules
nodules = read_nodules()
decided = [nodule for nodule in nodules if nodule.medians["malignancy"] != 3]
counts = [len(nodules), len(decided), sum(not nodule.reason_to_exclude for nodule in nodules)]
print(json.dumps([counts, nodules[0].annotation_ids, "pylidc" in sys.modules or hasattr(numpy, "int")]))
"""
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"HOME": str(tmp_path)})
    assert json.loads(output) == [[2651, 1695, 1685], [84, 85, 86, 87], False]
    assert not list(tmp_path.iterdir())


def test_ratings_and_labels_agree_with_the_reference(real_data):
    nodules = {nodule.case_id: nodule for nodule in read_nodules()}
    references = zip(*(read_rows(real_data / "lidc" / name) for name in ("ratings.csv", "manifest.csv")), strict=True)
    whole = 0
    for ratings, row in references:
        nodule, ids = nodules[ratings["case_id"]], list(map(int, ratings["annotation_ids"].split()))
        assert set(ids) <= set(nodule.annotation_ids)
        assert nodule.scan.series_uid == ratings["series_instance_uid"]
        # For a few nodules the reference holds only some of the annotations in pylidc's group.
        listed = [annotation for annotation in nodule.scan.annotations if annotation.id in ids]
        for name in list(ratings)[3:-1]:
            assert statistics.median(annotation.ratings[name] for annotation in listed) == float(ratings[name])
        if ids == nodule.annotation_ids:
            whole += 1
            assert all(abs(nodule.medians[name] - float(ratings[name])) < 0.0051 for name in list(ratings)[3:])
            assert nodule.labels == {name: int(row[name]) for name in ("malignant", *config_of("lidc")["concepts"])}
    assert whole == 1374
