import io
import json
import socket
import zipfile
from pathlib import Path

import pytest
from monailabel.client import MONAILabelClient

from cbm_components import load_model
from cbm_components.cli import main
from cbm_components.review.strategies import STRATEGIES
from tests.helpers import NODULE, read_json, write_rows
from tests.review.serving import in_thread

CASE = "phantom-0003"


def test_monai_labels_own_client_infers_samples_and_saves(api, nodule_model, cohort, concepts, tmp_path):
    client = MONAILabelClient(api.url, str(tmp_path), "Ann")
    info = client.info()
    assert (info["models"]["nodules"]["type"], info["labels"]) == ("classification", [*concepts, "malignancy"])
    assert (list(info["trainers"]), list(info["strategies"])) == (["nodules"], list(STRATEGIES))

    case_id = client.next_sample("random", {})["id"]
    result = json.loads(client.infer("nodules", case_id, {"corrections": {"spiculation": 1}})[1])
    expected = load_model(nodule_model).explain(cohort / f"{case_id}.nii").correct(spiculation=1)
    assert result["malignancy"] == pytest.approx(expected.malignancy)
    assert result["contributions"] == pytest.approx(expected.contributions)
    assert api.history(case_id) == []

    Path("review.json").write_text(json.dumps({"answers": {"spiculation": 1, "round": "unsure"}}))
    client.save_label(case_id, "review.json")
    assert read_json(client.download_label(case_id, "final"))["readers"] == {
        "Ann": {"spiculation": 1, "round": "unsure"}
    }
    assert api.history(case_id)[0]["model"] == result["model"]
    assert [name for name, item in client.datastore()["objects"].items() if item["labels"]] == [case_id]
    assert client.next_sample("random", {})["id"] != case_id
    assert not client.train_status(check_if_running=True)


def test_each_lesion_of_one_dicom_series_is_an_image_of_its_own(nodule_model, scan, tmp_path):
    points = {"nodule": NODULE, "lung": (20, 20, -9)}
    rows = [{"case_id": name, "image": scan.name, **dict(zip("xyz", at, strict=True))} for name, at in points.items()]
    write_rows(tmp_path / "manifest.csv", rows)
    (scan / "notes.txt").write_text("not part of the series")
    with in_thread(nodule_model, tmp_path) as api:
        for name, point in points.items():
            expected = load_model(nodule_model).explain(scan, at=point).malignancy
            assert api.json("POST", f"/infer/nodules?image={name}")["malignancy"] == pytest.approx(expected)
            plane = json.loads(api.ask("GET", f"/review/plane?image={name}").headers["X-Plane"])
            assert [*plane["crop"][:2], plane["stack"]["z"]] == pytest.approx(point, abs=1)
        series = zipfile.ZipFile(io.BytesIO(api.ask("GET", "/datastore/image?image=lung").content))
    assert {name: series.read(name) for name in series.namelist()} == {
        path.name: path.read_bytes() for path in scan.glob("IM*")
    }


def test_another_site_can_neither_read_nor_change_anything(api):
    foreign = [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ]
    routes = [("GET", "/review"), ("GET", f"/datastore/image?image={CASE}"), ("POST", "/train/"), ("OPTIONS", "/info/")]
    for headers in foreign:
        for method, path in routes:
            assert api.ask(method, path, headers=headers).status_code == 403, (headers, path)
    assert api.json("GET", "/train/?all=true") == []
    tunneled = api.ask("GET", "/info/", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})
    assert (tunneled.status_code, "access-control-allow-origin" in tunneled.headers) == (200, False)
    assert api.ask("GET", "/review", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).ok


def test_bad_requests_get_their_cause_and_change_nothing(api, cohort):
    path, infer, save = cohort / f"{CASE}.nii", f"/infer/nodules?image={CASE}", f"/datastore/label?image={CASE}"

    def params(**values):
        return {"data": {"params": json.dumps(values)}}

    def label(content='{"answers": {}}', name="a.json", **values):
        return {"files": {"label": (name, content)}, **params(**{"client_id": "Ann", **values})}

    cases = [
        ("POST", f"/infer/nodules?image={path}", {}, 404, "No lesion is called"),
        ("GET", f"/datastore/image?image={path}", {}, 404, "No lesion is called"),
        ("GET", f"/review/plane?image={path}", {}, 404, "No lesion is called"),
        ("GET", "/review/files/%2e%2e/store.py", {}, 404, "Not Found"),
        ("POST", f"/infer/nodule?image={CASE}", {}, 404, "Did you mean nodules?"),
        ("POST", "/infer/nodules", {}, 422, "Name a lesion"),
        ("POST", infer, {"files": {"file": ("a.nii", b"x")}}, 422, "send no file"),
        ("POST", f"{infer}&output=image", {}, 422, "no image"),
        ("POST", infer, params(image=str(path)), 422, "'image': Extra inputs"),
        ("POST", infer, {"data": {"params": "{"}}, 422, "Invalid JSON"),
        ("POST", infer, {"data": {"params": "[1]"}}, 422, "object"),
        ("POST", infer, params(corrections={"spiculaton": 1}), 422, "Did you mean spiculation?"),
        ("POST", infer, params(corrections={"round": 10**400}), 422, "round"),
        ("POST", infer, params(corrections={"round": float("nan")}), 422, "round"),
        ("PUT", save, label('{"answers": {"round": 2}}'), 422, "round is corrected to 2"),
        ("PUT", save, label('{"answers": {"round": "yes"}}'), 422, "'yes'"),
        ("PUT", save, label(b"\xff\x00"), 422, "The label file"),
        ("PUT", save, label(name="a." + "x" * 300), 422, "short, plain name"),
        ("PUT", save, label(client_id=" "), 422, "the reader's name"),
        ("PUT", save, label(version=5), 409, "0 are saved"),
        ("PUT", save, label(" " * 70_000), 413, "65,536 bytes"),
        ("PUT", save, {"data": iter([b"x"])}, 411, "Content-Length"),
        ("PUT", save, params(client_id="Ann"), 422, "label"),
        ("PUT", f"{save}&tag=original", label(), 422, "Use final"),
        ("PUT", "/datastore/image", {"files": {"file": ("a.nii", b"x")}}, 405, "the data alone"),
        ("DELETE", f"/datastore/image?id={CASE}", {}, 405, "only adds reviews"),
        ("DELETE", f"/datastore/label?id={CASE}&tag=final", {}, 405, "only adds reviews"),
        ("GET", f"/datastore/label?label={CASE}&tag=final", {}, 404, "no review yet"),
        ("GET", f"/review/plane?image={CASE}&index=-1", {}, 422, "no slice -1"),
        ("POST", "/activelearning/best", {}, 404, "Use one of: random"),
        ("POST", "/activelearning/random", {"json": {"after": "x"}}, 404, "No lesion is called 'x'"),
        ("POST", "/train/nodules", {"json": {"network_def": "$1"}}, 422, "'network_def': Extra inputs"),
        ("POST", "/train/nodules", {"json": {"output_dir": str(cohort)}}, 422, "'output_dir': Extra inputs"),
        ("POST", "/review/model", {"json": {"client_id": "Ann", "run": 1, "accept": True}}, 404, "no run 1"),
        ("POST", "/review/model", {"json": {"client_id": "Ann", "run": "..", "accept": True}}, 422, "integer"),
    ]
    for method, route, options, status, cause in cases:
        response = api.ask(method, route, **options)
        assert (response.status_code, cause in response.text) == (status, True), (route, cause, response.text)
    assert (api.history(CASE), api.json("GET", "/train/?all=true")) == ([], [])


def test_a_save_that_cannot_be_written_is_not_acknowledged(api, cohort):
    (journal := cohort / "reviews" / "reviews.sqlite-journal").mkdir()
    refusal = api.save(CASE, {"round": 1})
    assert (refusal.status_code, "reviews.sqlite" in refusal.text) == (507, True)
    journal.rmdir()
    assert api.json("GET", "/datastore/")["completed"] == 0
    assert api.save(CASE, {"round": 1}).ok


@pytest.mark.parametrize("width", ["0", "-0.1", "nan", "0,1"])
def test_a_pixel_width_that_no_ruler_could_use_is_refused(width, capsys):
    with pytest.raises(SystemExit):
        main(["review", "mass", ".", f"--pixel_mm={width}"])
    assert "millimeters above 0" in capsys.readouterr().err


def test_the_command_refuses_what_it_cannot_serve(api, nodule_model, mass_model, cohort, mass_cohort):
    def refusal(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["review", *map(str, arguments)])
        return str(caught.value)

    assert "Another server is writing" in refusal(nodule_model, cohort, "--port", 0)
    assert "does not exist" in refusal(nodule_model, "nowhere")
    assert "holds no reviews" in refusal(nodule_model, cohort, "--store", "typo", "--export", "out")
    write_rows(Path("manifest.csv"), [{"case_id": "a", "image": mass_cohort / "phantom-0001.png"}])
    assert "can read none of the 1 rows" in refusal(nodule_model, ".", "--port", 0)
    assert not Path("reviews").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal(mass_model, mass_cohort, "--port", taken.getsockname()[1])
