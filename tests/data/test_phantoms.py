from pathlib import Path

import nibabel
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cbm_components import CTCrop, MammogramCrop, UltrasoundCrop, load_cohort, read_manifest, write_phantoms
from cbm_components.bundle.templates import template_modality
from cbm_components.data.drawings import SUBJECTS
from cbm_components.data.location import Location
from cbm_components.data.task.definition import shipped_task
from tests.helpers import refused


def load(concepts, preprocessing, count=20):
    return load_cohort(dataset_dir=None, concepts=concepts, preprocessing=preprocessing, phantoms=count)


@pytest.mark.parametrize("task", SUBJECTS)
def test_every_shipped_task_has_marked_phantoms_that_pass_its_input_checks(task):
    phantoms = load(shipped_task(task).concept_names, template_modality(task), count=40)
    assert all(case.is_phantom for case in phantoms.cases)
    assert sum(bool(case.warnings) for case in phantoms.cases) <= 2
    assert phantoms.labels.isfinite().all()


def test_nodules_show_their_concepts():
    phantoms = load(["calcification", "large"], CTCrop(), count=100)
    calcified, large = phantoms.labels.T[:2]
    assert roc_auc_score(calcified, phantoms.images[..., 22:26, 22:26].flatten(1).amax(1)) > 0.95
    assert roc_auc_score(large, [CTCrop().lesion_size(pixels, 0) for pixels in phantoms.images.numpy()]) > 0.9


def test_phantoms_are_the_same_every_time_however_many_there_are():
    write_phantoms("few", ["halo"], count=2)
    write_phantoms("more", ["halo"], count=3)
    assert Path("few/phantom-0001.png").read_bytes() == Path("more/phantom-0001.png").read_bytes()
    assert Path("more/manifest.csv").read_text().startswith(Path("few/manifest.csv").read_text())


def test_a_volume_has_its_nodule_in_its_middle():
    write_phantoms(".", ["large"], count=2, spatial_dims=3)
    assert len(set(nibabel.load("phantom-0001.nii").shape)) == 1
    cube = CTCrop(image_size=24, spatial_dims=3)(Location(Path("phantom-0001.nii"))).pixels[0]
    assert cube[11:13, 11:13, 11:13].mean() > 0.1 + np.quantile(cube, 0.2)


def test_calcifications_are_read_at_their_own_pixel_size_with_or_without_their_manifest():
    write_phantoms(".", ["punctate"], count=1)
    (lesion,), crop = read_manifest(".", ["punctate"]), MammogramCrop(image_size=32, specks=0.5)
    assert lesion.pixel_mm == 0.1
    assert np.array_equal(crop(lesion).pixels, crop(Location(lesion.image, box=lesion.box)).pixels)


def test_the_box_in_ultrasound_frames_the_lesion():
    phantoms = load(["anechoic", "hypoechoic"], UltrasoundCrop(image_size=24))
    dark = phantoms.images[phantoms.labels[:, :2].any(dim=1), 0].mean(dim=0)
    assert dark[8:16, 8:16].mean() < 0.6 * min(dark[:3].mean(), dark[:, :3].mean(), dark[:, -3:].mean())


def test_concepts_that_several_kinds_share_are_drawn_in_the_bundles_own_modality():
    assert load(["round"], MammogramCrop(image_size=16), count=2).has_phantoms
    assert load(["spiculated"], UltrasoundCrop(image_size=16), count=2).has_phantoms


@pytest.mark.parametrize("concept", ["cavitation", "halo"])
def test_phantoms_do_not_stand_in_for_other_concepts(concept):
    with refused(concept, "--dataset_dir"):
        load([concept], CTCrop())
