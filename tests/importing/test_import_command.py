import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.apps.detection.transforms.dictionary import AffineBoxToWorldCoordinated, ConvertBoxModed
from monai.transforms import LoadImage, Orientation
from PIL import Image

from cbm_components import read_manifest
from cbm_components.cli import main
from cbm_components.data.images import open_volume
from tests import masks
from tests.dicoms import save_series, zip_folder
from tests.helpers import NODULE, read_rows, save_nifti
from tests.importing.sources import write_detections, write_fcsv, write_json, write_luna16, write_markups, write_vindr

FCSV_FLAGS = "0,0,0,1,1,1,0"


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def imported(*words, images="scans", output="manifest.csv"):
    main(["import", *words, "--images", str(images), "--output", output, "--overwrite"])
    assert read_manifest(output, [], labeled=False)
    return read_rows(Path(output))


def refusal(*words, images="scans", output="refused.csv"):
    with pytest.raises(SystemExit) as caught:
        main(["import", *words, "--images", images, "--output", output])
    assert not Path("refused.csv").exists()
    return str(caught.value)


def column(rows, name):
    return [row[name] for row in rows]


def centers(rows):
    return [tuple(float(row[axis]) for axis in "xyz") for row in rows]


def left_out():
    return {row["place"]: row["reason"] for row in read_rows(Path("manifest.exclusions.csv"))}


def test_a_nodule_has_one_score_however_it_was_marked(scan, capsys):
    x, y, z = NODULE
    roi = {"type": "ROI", "coordinateSystem": "RAS", "center": [-x, -y, z], "size": [9, 9, 9]}
    old_roi = {"type": "ROI", "controlPoints": [{"position": NODULE}], "size": [9, 9, 9]}
    markups = [
        write_markups("lps.mrk.json", [NODULE], roi, old_roi),
        write_markups("ras.mrk.json", [(-x, -y, z)], coordinateSystem="RAS"),
        write_markups("um.mrk.json", [[1000 * value for value in NODULE]], coordinateUnits=["um", "UCUM", "micron"]),
        write_fcsv("lps.fcsv", "LPS", f"1,{x},{y},{z},{FCSV_FLAGS},F-1,,,2,0"),
        write_fcsv("ras.fcsv", "0", f"node_0,{-x},{-y},{z},{FCSV_FLAGS},F-1,,"),
    ]
    assert centers(imported(*markups, images=scan)) == [NODULE] * 7
    capsys.readouterr()
    main(["predict", "lidc", str(scan), "--at", f"{x},{y},{z}", "--json"])
    expected = json.loads(capsys.readouterr().out)["malignancy"]
    main(["predict", "lidc", "manifest.csv", "--json"])
    scores = [json.loads(line)["malignancy"] for line in capsys.readouterr().out.splitlines()]
    assert scores == pytest.approx([expected] * 7, abs=1e-5)


def test_markups_that_mark_no_lesion_are_named():
    touch("scans/ct.nrrd", "scans/Segmentation.seg.nrrd", "scans/Scene.png")
    points = [(1, 2, 3), {"position": "", "positionStatus": "undefined"}]
    points.append({"position": [4, 5, 6], "positionStatus": "preview"})
    others = {"type": "Line", "name": "L"}, {"type": "ROI", "center": [0, 0, 0], "size": [0, 0, 0]}
    fcsv = write_fcsv("F.fcsv", "LPS", f'1,0,0,0,{FCSV_FLAGS},"a, b",,,0,0')
    rows = imported(write_markups("F.mrk.json", points, *others), fcsv)
    assert (centers(rows), column(rows, "image")) == ([(1, 2, 3)], ["scans/ct.nrrd"])
    reasons = left_out()
    assert "type Line" in reasons.pop("markup 2 ('L')")
    assert list(reasons) == ["markup 1, point 2 ('F-2')", "markup 1, point 3 ('F-3')", "markup 3", "row 4 ('a, b')"]


def test_markups_go_to_the_scan_of_their_name_or_the_only_one_beside_them():
    touch("scans/p1.nii.gz", "scans/p2/study/1.dcm", "scans/p3/ct.nrrd", "scans/p4/ct.nrrd")
    names = ("p1", "p2", "scans/p3/F", "scans/p4/ct", "p5")
    rows = imported(*(write_markups(f"{name}.mrk.json", [(1, 2, 3)]) for name in names))
    assert column(rows, "image") == ["scans/p1.nii.gz", "scans/p2/study", "scans/p3/ct.nrrd", "scans/p4/ct.nrrd"]
    assert len(set(column(rows, "patient_id"))) == 4
    assert "no scan named 'p5'" in left_out()["markup 1, point 1 ('F-1')"]
    assert len(imported("p1.mrk.json", "p5.mrk.json", images="scans/p1.nii.gz")) == 1


def test_markups_may_lie_in_a_folder_with_their_scans_name(capsys):
    touch("scans/p1.nii.gz", "scans/p2/ct.nrrd", "marks/p1/notes", "marks/p2/notes")
    rows = imported(*(write_markups(f"marks/{name}/F.mrk.json", [(1, 2, 3)]) for name in ("p2", "p1")))
    assert column(rows, "image") == ["scans/p2/ct.nrrd", "scans/p1.nii.gz"]
    assert capsys.readouterr().out.count("Took ") == 2


def test_markups_whose_scan_is_missing_do_not_get_another_patients():
    touch("scans/p1/ct.nrrd", "scans/p2/notes")
    rows = imported(*(write_markups(f"scans/p{n}/F.mrk.json", [(n, 0, 0)]) for n in (2, 1)))
    assert centers(rows) == [(1, 0, 0)]
    assert column(read_rows(Path("manifest.exclusions.csv")), "file") == ["scans/p2/F.mrk.json"]


@pytest.mark.parametrize("kind", ["BINARY", "RTSTRUCT"])
def test_masks_beside_a_scan_are_no_second_scan(kind):
    series, labels = save_series(Path("scans/p1/ct"), np.zeros((2, 4, 4))), np.ones((2, 4, 4), np.uint8)
    touch("scans/p1/drawn/Segmentation-label.nrrd", "scans/p1/drawn/LICENSE")
    masks.save_as(kind, Path("scans/p1/drawn"), labels, np.eye(4), masks.headers_of(series))
    assert column(imported(write_markups("p1.mrk.json", [(1, 2, 3)])), "image") == ["scans/p1/ct"]


@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_a_box_that_monai_converts_lands_on_its_voxel(system):
    """The detector's bundle converts its boxes with these transforms."""
    voxels, affine = np.zeros((20, 24, 10)), np.diag([-0.7, -0.7, 2.5, 1])
    voxels[4, 15, 6], affine[:3, 3] = 1, (100, 80, -200)
    path = save_nifti(Path("ct.nii"), voxels, affine)
    image = Orientation("RAS", labels=None)(LoadImage(ensure_channel_first=True)(path))
    voxel = torch.nonzero(image[0].as_tensor()).float()
    data = {"image": image, "box": torch.cat([voxel - 2, voxel + 2], dim=1)}
    data = AffineBoxToWorldCoordinated("box", "image", affine_lps_to_ras=system == "LPS")(data)
    box = ConvertBoxModed("box", src_mode="xyzxyz", dst_mode="cccwhd")(data)["box"].tolist()
    file = write_json("found.json", [{"box": box, "label": [0], "label_scores": [0.9], "image": "/data/ct.nii"}])
    (center,) = centers(imported(file, *["--coordinates", "ras"] * (system == "RAS"), images="."))
    assert open_volume(path).to_grid(center) == pytest.approx([4, 15, 6], abs=1e-3)


def test_a_least_score_renames_no_detection(capsys):
    touch("scans/a.nii.gz")
    file = write_detections("found.json", {r"C:\ct\a.nii.gz": [(1, 2, 3, 0.1), (4, 5, 6, 0.5)], "b.nii.gz": []})
    every = imported(file)
    assert column(every, "detection_score") == ["0.1", "0.5"]
    assert imported(file, "--min_score", "0.5") == every[1:]
    assert "score under 0.5: 1." in capsys.readouterr().out


def test_scans_of_one_name_are_told_apart_by_their_folders():
    touch("scans/p1/ct.nii.gz", "scans/p2/ct.nii.gz", "scans/p4/ct.nii.gz")
    folders = ("a/p2", "a/p3", "a/p1", "a/p4", "b/p4")
    rows = imported(write_detections("found.json", {f"/{name}/ct.nii.gz": [(1, 2, 3, 1)] for name in folders}))
    assert column(rows, "image") == ["scans/p2/ct.nii.gz", "scans/p1/ct.nii.gz"]
    assert list(left_out()) == ["scan 2, box 1", "scan 4, box 1", "scan 5, box 1"]


def test_luna16_finds_scans_by_name_and_by_header(capsys):
    touch("scans/subset0/1.2.3.4.mhd", "scans/seg-lungs-LUNA16/1.2.3.4.mhd")
    save_series(Path("scans/patient"), np.zeros((2, 4, 4)), SeriesInstanceUID="1.2.3.5")
    file = write_luna16("annotations.csv", [(f"1.2.3.{number}", -1.5, 2, -115.868) for number in (4, 5, 6)])
    rows = imported(file)
    assert [(row["patient_id"], row["image"], row["series_uid"]) for row in rows] == [
        ("1.2.3.4", "scans/subset0/1.2.3.4.mhd", ""),
        ("1.2.3.5", "scans/patient", "1.2.3.5"),
    ]
    assert read_manifest("manifest.csv", [], labeled=False)[0].center == (-1.5, 2, -115.868)
    assert "1.2.3.6" in left_out()["row 4"]
    assert "Wrote 2 of 3 lesions" in capsys.readouterr().out
    assert column(imported(file, images=zip_folder(Path("scans/patient"))), "series_uid") == ["1.2.3.5"]


def test_vindr_gives_one_kind_of_finding_and_no_diagnosis(capsys):
    touch("scans/00e1/007.dicom", "scans/copies/007.png")
    for name, size in (("whole", (200, 300)), ("small", (100, 150))):
        Image.new("L", size).save(f"scans/{name}.png")
    findings = [("007", ["Skin Retraction", "Mass"]), ("whole", ["Suspicious Calcification", "Mass"])]
    file = write_vindr("findings.csv", [*findings, ("small", ["Mass"]), ("x", ["No Finding"]), ("x", ["Asymmetry"])])
    first, second = imported(file)
    assert (first["patient_id"], first["split"], first["image"]) == ("00e1", "train", "scans/00e1/007.dicom")
    assert [first[edge] for edge in ("x0", "y0", "x1", "y1")] == ["-2.25", "20.5", "140.75", "150.5"]
    assert not {"malignant", "breast_density"} & set(first)
    assert "100 by 150 pixels" in left_out()["row 4"]
    assert '"No Finding": 1.' in capsys.readouterr().out
    assert imported(file, "--findings", "calc") == [second]
    assert "cbm predict calc" in capsys.readouterr().out
    assert not Path("manifest.exclusions.csv").exists()


def test_case_ids_are_unique_and_survive_sorting():
    touch("scans/a.mha")
    nodules = [("a", 1, 2, 3), ("a", 1, 2, 3), ("a", 4, 5, 6)]
    before, after = (imported(write_luna16("a.csv", order)) for order in (nodules, nodules[::-1]))
    assert len(set(column(before, "case_id"))) == 3
    assert after == [before[2], *before[:2]]


def test_text_stays_text_and_paths_lead_to_their_images():
    touch("scans/=ct.nrrd", "far/away/file")
    file = write_markups("F.mrk.json", [{"position": (1, 2, 3), "label": "=1+1", "description": "é\rb"}])
    (row,) = imported(file, output="scans/manifest.csv")
    assert (row["image"], row["label"]) == ("./=ct.nrrd", "'=1+1")
    assert ',"é\rb"\n'.encode() in Path("scans/manifest.csv").read_bytes()
    assert row["case_id"].startswith("'=ct_=1+1_")
    Path("link").symlink_to("far/away")
    assert column(imported(file, output="link/manifest.csv"), "image") == ["../../scans/=ct.nrrd"]


def test_nothing_is_replaced_unasked():
    touch("scans/a.mha", "mine.csv")
    file = write_luna16("a.csv", [("a", 1, 2, 3)])
    assert "--overwrite true" in refusal(file, output="mine.csv")
    assert not Path("mine.csv").read_text()
    assert "is a file to import" in refusal(file, "--overwrite", output=file)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "LUNA16's annotations.csv"),
        ("seriesuid,coordX,coordY,coordZ,class\na,1,2,3,0", "no format that is imported"),
        ("seriesuid,coordX,coordY,coordZ,diameter_mm\na,1,nan,3,4", "row 2, column coordy: 'nan'"),
        ("seriesuid,coordX,coordY,coordZ,diameter_mm\nb,1,2,3,4", "no image named 'b'"),
        ('{"markups": [', "Invalid JSON"),
        ('{"markups": []}', "No lesion"),
        ('{"markups": [{"type": "ROI", "coordinateUnits": "cm"}]}', "'mm' or 'um', not 'cm'"),
        ('{"markups": [{"type": "ROI", "center": [1, 2, NaN]}]}', "finite"),
        ("# Markups fiducial file version = 4.4\n# CoordinateSystem = 2\n1,1,2,3", "CoordinateSystem '2'"),
        ('[{"box": [[1, 2, 3, 4, 5, 6]], "label_scores": [], "image": "a"}]', "1 boxes and 0 label_scores"),
        ('[{"box": [[1, 2, -9, 4, 5, -6]], "label_scores": [1], "image": "a"}]', "cccwhd"),
    ],
)
def test_a_bad_file_is_refused(text, phrase):
    touch("scans/a.mha")
    Path("file").write_text(text)
    assert phrase in refusal("file")


def test_options_and_files_of_another_format_are_refused():
    file = write_luna16("a.csv", [("a", 1, 2, 3)])
    assert "--min_score does not apply" in refusal(file, "--min_score", "0")
    assert "its own manifest" in refusal(file, write_markups("F.mrk.json", []))


def test_importing_needs_no_torch():
    save_series(Path("scans"), np.zeros((2, 4, 4)))
    words = ["import", write_luna16("a.csv", [("1.2.3.1", 1, 2, 3)]), "--images", "scans", "--output", "manifest.csv"]
    program = f"import sys; from cbm_components.cli import main; main({words}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
