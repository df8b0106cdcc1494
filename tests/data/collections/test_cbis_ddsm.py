import shutil

import pytest
from PIL import Image

from cbm_components import read_manifest
from cbm_components.cli import main
from cbm_components.data.collections.cbis_ddsm import prepare_cbis_ddsm
from cbm_components.data.collections.output import write_output
from cbm_components.data.images import read_picture
from cbm_components.data.task.definition import shipped_task
from tests.helpers import read_rows, refused

HEADER = "patient_id,{},left or right breast,image view,abnormality id,calc type,calc distribution,pathology,path\n"
TRAIN = HEADER.format("breast density") + (
    'P_00001,4,LEFT,CC,1,PUNCTATE-LUCENT_CENTERED,N/A,MALIGNANT,"a/b.dcm\n"\n'
    "P_00002,2,LEFT,CC,1,LUCENT_CENTER-MILK_OF_CALCIUM,CLUSTERED-LINEAR,BENIGN_WITHOUT_CALLBACK,c\n"
)
TEST = HEADER.format("breast_density") + (
    "P_00003,0,RIGHT,MLO,2,N/A,SEGMENTAL,BENIGN,d\nP_00004,1,RIGHT,MLO,1,SKIN,REGIONAL,BENIGN,e\n"
)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    (folder / "crops").mkdir(parents=True)
    (folder / "calc_case_description_train_set.csv").write_text(TRAIN)
    (folder / "calc_case_description_test_set.csv").write_text(TEST)
    for name, width in (
        ("Training_P_00001_LEFT_CC_1", 8),
        ("Training_P_00002_LEFT_CC_1", 2001),
        ("Test_P_00003_RIGHT_MLO_2", 9),
    ):
        Image.new("L", (width, 2000)).save(folder / "crops" / f"Calc-{name}.jpg")
    return folder


def test_descriptors_are_normalized_and_unknown_is_never_absent(source, tmp_path, capsys):
    main(["prepare", "calc", str(source), "2024_01"])
    out = tmp_path / "2024_01"
    columns = ("split", "malignant", "punctate", "lucent_center", "clustered", "linear", "breast_density")
    rows = read_rows(out / "manifest.csv")
    assert [[row[column] for column in columns] for row in rows] == [
        ["train", "1", "1", "1", "", "", "1.0"],
        ["train", "0", "0", "1", "1", "1", "0.333333"],
        ["test", "0", "", "", "0", "0", ""],
    ]
    assert [read_picture(out / row["image"]).pixels.shape[1] for row in rows] == [8, 2001, 9]
    assert [row["x1"] for row in rows] == ["", "2001", ""]
    assert [row["case_id"] for row in read_rows(out / "exclusions.csv")] == ["Calc-Test_P_00004_RIGHT_MLO_1"]
    assert "Left out 1" in capsys.readouterr().out


def test_a_damaged_crop_is_listed_and_the_rest_go_on(source, tmp_path):
    (source / "crops" / "Calc-Test_P_00004_RIGHT_MLO_1.jpg").write_text("cut short")
    assert prepare_cbis_ddsm("calc", source, tmp_path).lesions == 3
    assert "cannot be decoded" in read_rows(tmp_path / "exclusions.csv")[0]["reason"]


def test_preparing_again_never_replaces_an_edited_manifest(source, tmp_path):
    assert prepare_cbis_ddsm("calc", source, tmp_path) == prepare_cbis_ddsm("calc", source, tmp_path)
    (tmp_path / "manifest.csv").write_text("edited")
    with refused("exists and differs"):
        prepare_cbis_ddsm("calc", source, tmp_path)
    assert (tmp_path / "manifest.csv").read_text() == "edited"


def test_an_unknown_descriptor_is_refused(source, tmp_path):
    (source / "calc_case_description_test_set.csv").write_text(TEST.replace("SEGMENTAL", "SEGMENTED"))
    with refused("row 2, column calc_distribution: 'SEGMENTED'", "Did you mean segmental?"):
        prepare_cbis_ddsm("calc", source, tmp_path)


def test_missing_descriptions_end_the_command_with_one_message(source):
    with pytest.raises(SystemExit, match=r"error: .*mass_case_description_train_set\.csv does not exist"):
        main(["prepare", "mass", str(source), "out"])


@pytest.mark.parametrize(("task", "concepts", "train", "test"), [("mass", 14, 1318, 378), ("calc", 18, 1546, 323)])
def test_the_real_collection_keeps_its_official_split(real_data, tmp_path, task, concepts, train, test):
    prepare_cbis_ddsm(task, real_data / "cbis-ddsm", tmp_path)
    lesions = read_manifest(tmp_path / "manifest.csv", shipped_task(task).concept_names)
    assert [lesion.split for lesion in lesions] == ["train"] * train + ["test"] * test
    assert len(lesions[0].labels) == concepts + 1


@pytest.mark.parametrize("name", ["exclusions.csv", "crops/Calc-Training_P_00001_LEFT_CC_1.jpg"])
def test_a_users_file_in_the_output_folder_is_never_replaced(source, tmp_path, name):
    (tmp_path / "out" / "crops").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    with refused("did not write it"):
        prepare_cbis_ddsm("calc", source, tmp_path / "out")
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_crops_that_were_prepared_in_place_are_never_removed(source, tmp_path):
    other, crop = shutil.copytree(source, tmp_path / "other"), "crops/Calc-Training_P_00001_LEFT_CC_1.jpg"
    (other / crop).write_text("damaged")
    prepare_cbis_ddsm("calc", source, source)
    prepare_cbis_ddsm("calc", other, source)
    assert (source / crop).exists()


@pytest.mark.parametrize("has_records", [True, False])
def test_preparing_again_adds_the_pixel_size_to_a_manifest_without_it(source, tmp_path, monkeypatch, has_records):
    def write_unscaled(task, source, out, columns, find):
        return write_output(task, source, out, [name for name in columns if name != "pixel_mm"], find)

    with monkeypatch.context() as patch:
        patch.setattr("cbm_components.data.collections.cbis_ddsm.write_output", write_unscaled)
        prepare_cbis_ddsm("calc", source, tmp_path)
    assert "pixel_mm" not in read_rows(tmp_path / "manifest.csv")[0]
    if not has_records:
        shutil.rmtree(tmp_path / ".prepared")
    prepare_cbis_ddsm("calc", source, tmp_path)
    assert [row["pixel_mm"] for row in read_rows(tmp_path / "manifest.csv")] == ["0.05"] * 3
