"""A folder with no manifest: its listing, and the lesions that readers mark in it."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from monailabel.client import MONAILabelClient
from PIL import Image
from playwright.sync_api import expect

from cbm_components import CTCrop, MammogramCrop, load_model, read_manifest
from cbm_components.cli import main
from cbm_components.data.images.dicom_files import DicomFile
from cbm_components.review.folder import list_images
from tests.dicoms import save_dicom, save_series
from tests.helpers import NODULE, PLACED, edit_manifest, read_json, read_rows, refused, save_nifti
from tests.review.serving import drag, in_thread, press, saved_answers, score_on, shown_case, sign_in

AIR = np.full((3, 8, 8), -900.0)


def test_a_listing_has_each_series_and_picture_of_the_models_kind_and_is_read_once(tmp_path, monkeypatch, caplog):
    folder = tmp_path / "download"
    save_series(folder / "p10" / "1.3.6.1.4.1.14519.5.2.1.6279.123456789", AIR)
    for number in (2, 3):
        for path in save_series(
            Path(f"series{number}"), AIR, SeriesInstanceUID=f"1.{number}", SeriesNumber=number
        ).iterdir():
            (folder / "p2").mkdir(exist_ok=True)
            shutil.copy(path, folder / "p2" / f"{number}{path.name}")
    save_series(folder / "scout", AIR, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    with zipfile.ZipFile(folder / "p3.zip", "w") as archive:
        for path in Path("series3").iterdir():
            archive.write(path)
    for name in ("ct.nii.gz", "ct_mask.nii.gz"):
        save_nifti(folder / name, AIR, PLACED)
    save_dicom(folder / "mg" / "a.dcm", np.ones((8, 8), np.uint16), ImageLaterality="L", ViewPosition="CC")
    Image.new("L", (8, 8)).save(folder / "mg" / "b.png")
    (folder / "p2" / "cut.dcm").write_bytes(b"x")
    (folder / "notes.txt").write_text("no image")

    scans = list_images(folder, CTCrop(), tmp_path / "cache")
    assert [(one.name, one.series_uid, one.patient_id) for one in scans] == [
        ("ct.nii.gz", None, ""),
        ("p2 #2", "1.2", "P-1"),
        ("p2 #3", "1.3", "P-1"),
        ("p3.zip", "1.3", "P-1"),
        ("p10/456789", "1.2.3.1", "P-1"),
    ]
    assert "cut.dcm" in caplog.text
    pictures = list_images(folder / "mg", MammogramCrop())
    assert [(one.name, one.description) for one in pictures] == [("a.dcm", "MG, L CC"), ("b.png", "")]
    with refused("no manifest, and no scan"):
        list_images(folder / "mg", CTCrop())

    read, read_header = [], DicomFile.read_header
    monkeypatch.setattr(DicomFile, "read_header", lambda *given: read.append(1) or read_header(*given))
    assert (list_images(folder, CTCrop(), tmp_path / "cache"), read) == (scans, [])
    save_series(folder / "p11", AIR)
    assert (len(list_images(folder, CTCrop(), tmp_path / "cache")), len(read)) == (6, 1)


def test_a_box_on_a_whole_picture_is_measured_moved_and_withdrawn(page, mass_model, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    pixels = np.random.default_rng(0).integers(0, 60, (2400, 1800), dtype=np.uint8)
    pixels[1000:1400, 700:1100:2] = 250  # stripes that only the picture's own pixels resolve
    Image.fromarray(pixels).save(folder / "left.png", compress_level=1)
    with in_thread(mass_model, folder, pixel_mm=0.1) as api:
        assert sign_in(page, api) == "left.png"
        scale = page.locator("#canvas").bounding_box()["height"] / 2400
        press(page, "Shift+R")
        drag(page, (0, 0), (60, 80))
        expect(page.locator("#length")).to_have_text(f"Ruler: {10 / scale:.1f} mm")
        press(page, "Escape")
        drag(page, (-600 * scale, -600 * scale), (600 * scale, 600 * scale))
        assert shown_case(page, other_than="left.png") == "left-1"

        def box():
            return api.json("GET", "/datastore/image/info", params={"image": "left-1"})["box"]

        assert (first := box()) == pytest.approx([300, 600, 1500, 1800], abs=5)
        assert score_on(page) == pytest.approx(
            load_model(mass_model).explain(folder / "left.png", box=first).malignancy
        )
        press(page, "Shift+O")
        expect(page.locator("#slice")).to_have_text("1800 \N{MULTIPLICATION SIGN} 2400 px · 100%")
        page.wait_for_function("""() => {
            const canvas = document.getElementById("canvas");
            const row = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 2, 1).data;
            return Math.abs(row[0] - row[4]) > 150;
        }""")

        press(page, "p", "Shift+F", "Shift+G")
        drag(page, (-850 * scale, -1100 * scale), (-650 * scale, -900 * scale))
        expect(page.locator("#notice")).to_contain_text("not given for that place")
        press(page, "Escape", "Shift+G")
        drag(page, (-200 * scale, -200 * scale), (200 * scale, 200 * scale))
        shown_case(page)
        assert box() == pytest.approx([700, 1000, 1100, 1400], abs=5)
        press(page, "Shift+X", "a")
        expect(page.locator("#read-note")).to_contain_text("Marked as no lesion")
        assert "no lesion to export" in api.ask("POST", "/review/export").text
        press(page, "Shift+X", "h")
        expect(page.locator("#marks li")).to_contain_text(["Ann · added", "moved", "no lesion", "restored"])
        assert saved_answers(page, api, "left-1")["round"] == 1
        moved = box()
        press(page, "e")
        expect(page.locator("#sheet li")).to_contain_text(
            ["1 of 1 rows have no patient_id", "No lesion has a diagnosis"]
        )
        expect(page.locator("#sheet code")).to_have_count(0)

    # The reviews follow a move of the whole folder, and its table of something else is no manifest.
    folder = folder.rename(tmp_path / "elsewhere")
    (folder / "metadata.csv").write_text("Series UID,Size\n1,2\n")
    main(["review", str(mass_model), str(folder), "--export", "out"])
    (row,) = read_rows(Path("out/manifest.csv"))
    assert [row[key] for key in ("case_id", "patient_id", "round")] == ["left-1", "", "1"]
    assert [float(row[key]) for key in ("x0", "y0", "x1", "y1")] == moved
    assert [row["action"] for row in read_rows(Path("out/marks.csv"))] == ["added", "moved", "no lesion", "restored"]


def test_a_viewers_click_is_explained_and_written_as_markups(nodule_model, scan, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    scan = scan.rename(folder / "scan")
    expected = load_model(nodule_model).explain(scan, at=(66, 45, -10))
    with in_thread(nodule_model, folder) as api:
        client = MONAILabelClient(api.url, str(tmp_path), "Ann")
        assert (client.next_sample("random", {})["id"], client.info()["models"]["nodules_click"]["type"]) == (
            "scan",
            "deepgrow",
        )
        clicks = {
            "foreground": [[3, 3, 1], [66, 45, 1]],
            "background": [],
            "result_extension": ".nrrd",
            "result_dtype": "uint8",
        }
        slicer = clicks | {"label": "large", "slice": 1, "reset_state": True}
        file, result = client.infer("nodules_click", "scan", slicer)
        assert (result["center"], result["malignancy"]) == ([66, 45, -10], pytest.approx(expected.malignancy))
        ohif = clicks | {"result_compress": False, "restore_label_idx": False}
        assert api.infer("nodules_click", "scan", "output=image", **ohif).json() == read_json(file)
        (markup,) = read_json(file)["markups"]
        assert (file.endswith(".mrk.json"), markup["controlPoints"][0]["position"]) == (True, [66, 45, -10])
        assert api.json("GET", "/datastore/")["total"] == 0

        for image, params, status, cause in [
            ("scan", {"foreground": [[66, 45, 3]]}, 422, "leaves out a click"),
            ("scan", {"foreground": [[66, 45]]}, 422, "leaves out a click"),
            ("scan", {"foreground": [66, 45, 1]}, 422, "foreground.0"),
            ("scan", {}, 404, "Add a lesion to that image first"),
            (str(scan), {"foreground": [[66, 45, 1]]}, 404, "No lesion is called"),
        ]:
            response = api.infer("nodules", image, **params)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert api.tell("add", image=str(scan), center=NODULE).status_code == 404
        assert "leaves out the point" in api.tell("add", image="scan", center=[0, 0, 99]).text
        assert "is given a box" in api.tell("add", image="scan", box=[0, 0, 9, 9]).text

        # A second click finds the same lesion, and what was seen of one is seen of the next.
        names = [api.tell("add", image="scan", center=[x, 45, -10]).json()["id"] for x in (66, 67, 20)]
        assert names == ["scan-1", "scan-1", "scan-2"]
        assert "explanation" in api.tell("case", "Bo", image="scan-1", blind=False).json()
        beside = api.tell("add", "Bo", image="scan-1", center=[72, 45, -10]).json()["id"]
        assert [api.tell("case", "Bo", image=name, blind=True).json()["is_blind"] for name in (beside, "scan-2")] == [
            False,
            True,
        ]
        assert api.tell("no_lesion", image=beside, no_lesion=True).ok
        export = api.export()
    main(["import", str(export / "markups" / "scan.mrk.json"), "--images", str(folder), "--output", "imported.csv"])
    imported = read_manifest("imported.csv", [], labeled=False)
    assert [(lesion.image.resolve(), lesion.center) for lesion in imported] == [
        (scan, (66, 45, -10)),
        (scan, (20, 45, -10)),
    ]


def test_marks_on_a_manifests_lesions_export_with_the_patients_split_and_pass_to_no_other(nodule_model, cohort):
    manifest = (cohort / "manifest.csv").read_bytes()
    source = read_rows(cohort / "manifest.csv")[3]
    with in_thread(nodule_model, cohort) as api:
        x, y, _ = json.loads(api.ask("GET", "/review/plane?image=phantom-0003").headers["X-Plane"])["crop"]
        x, y = round(x), round(y)
        added = api.tell("add", image="phantom-0003", center=[x + 9, y, 0]).json()["id"]
        assert api.save("phantom-0005", {"round": 0.25}).ok
        assert api.tell("move", image="phantom-0005", center=[x + 1, y, 0]).ok
        assert api.tell("no_lesion", image="phantom-0004", no_lesion=True).ok
        assert api.save("phantom-0004", {"round": 1}).status_code == 409

    def exported(name):
        main(["review", str(nodule_model), str(cohort), "--export", name])
        return {row["case_id"]: row for row in read_rows(Path(name, "manifest.csv"))}

    rows = exported("out")
    assert [rows[added][key] for key in ("patient_id", "split", "malignant", "round")] == [
        source["patient_id"],
        source["split"],
        "",
        "",
    ]
    assert (float(rows["phantom-0005"]["x"]), rows["phantom-0005"]["round"]) == (x + 1, "0.25")
    assert ("phantom-0004" in rows, (cohort / "manifest.csv").read_bytes()) == (False, manifest)
    shutil.copy(cohort / "phantom-0006.nii", cohort / "other.nii")
    edit_manifest(cohort, lambda row: {"image": "other.nii"} if row["case_id"] == "phantom-0004" else {})
    assert "phantom-0004" in exported("again")
