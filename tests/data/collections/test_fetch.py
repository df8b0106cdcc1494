"""The real idc-index and s5cmd, against an S3 server on loopback."""

import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import idc_index.index
import idc_index_data
import pandas as pd
import pytest

from cbm_components import extras
from cbm_components.cli import main
from cbm_components.data.collections import fetch
from tests.data.collections.sources import add_scan, crop_pixels, mask_pixels, outline, save_descriptions, save_scan
from tests.dicoms import save_dicom
from tests.helpers import read_rows


class Bucket(BaseHTTPRequestHandler):
    """Lists and serves the files in `server.root`, but for those of the series in `server.denied`."""

    def do_HEAD(self):
        self.answer(200, b"")

    def do_GET(self):
        url = urlsplit(self.path)
        key = url.path.removeprefix("/bucket").lstrip("/")
        if not key:
            paths = sorted(self.server.root.glob(parse_qs(url.query)["prefix"][0] + "*"))
            entries = "".join(
                f"<Contents><Key>{path.parent.name}/{path.name}</Key><Size>{path.stat().st_size}</Size>"
                "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
                for path in paths
            )
            self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        elif (series := key.split("/")[0]) in self.server.denied:
            self.answer(403, b"<Error><Code>AccessDenied</Code></Error>")
        else:
            self.server.served.add(series)
            content = (self.server.root / key).read_bytes()
            self.answer(206, content, {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"})

    def answer(self, status, content, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256  # s5cmd asks for every file at once


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every test here has it, so that none can reach the real hosts."""
    with Server(("127.0.0.1", 0), Bucket) as server:
        server.root, server.denied, server.served = tmp_path / "bucket", set(), set()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(idc_index.index, "aws_endpoint_url", url)
        monkeypatch.setattr(idc_index.index, "gcp_endpoint_url", url)
        for name in [name for name in os.environ if re.match(r"AWS_|S3_|XDG_|.*_PROXY$", name.upper())]:
            monkeypatch.delenv(name)
        # As the proxy, it also gets whatever a later idc-index might address to another host.
        settings = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "AWS_REGION": "us-east-1", "HOME": str(tmp_path / "home")}
        for name, value in {**settings, "AWS_EC2_METADATA_DISABLED": "true"}.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def use_index(tmp_path, monkeypatch):
    def use(index):
        index.to_parquet(tmp_path / "index.parquet")
        for name in ("IDC_INDEX_PARQUET_FILEPATH", "PRIOR_VERSIONS_INDEX_PARQUET_FILEPATH"):
            monkeypatch.setattr(idc_index_data, name, tmp_path / "index.parquet")

    return use


@pytest.fixture
def collections(server, database, use_index):
    """Fills the bucket, and gives idc-index an index of it. A series' key in the bucket is its UID."""
    rows = []

    def describe(collection, patient, uid, description=None):
        sizes = [path.stat().st_size for path in (server.root / uid).iterdir()]
        names = {"collection_id": collection, "PatientID": patient, "SeriesInstanceUID": uid, "StudyInstanceUID": "1.7"}
        place = {"aws_bucket": "bucket", "series_aws_url": f"s3://bucket/{uid}/*", "analysis_result_id": None}
        kind = {"Modality": "CT" if collection == "lidc_idri" else "MG", "SeriesDescription": description}
        rows.append(names | place | kind | {"instanceCount": len(sizes), "series_size_MB": sum(sizes) / 1e6})

    for patient, uid, description, pictures in (
        ("Mass-Training_P_00001_LEFT_CC", "1.6.1", "full mammogram images", [crop_pixels()]),
        ("Mass-Training_P_00001_LEFT_CC_1", "1.9.1", "cropped images", [crop_pixels()]),
        ("Mass-Training_P_00001_LEFT_CC_1", "1.8.1", "ROI mask images", [mask_pixels()]),
        ("Mass-Test_P_00002_LEFT_CC_1", "1.9.2", "ROI mask images", [mask_pixels(), crop_pixels()]),
        ("P_00003_LEFT_CC_1.dcm", "1.9.3", "cropped images", [mask_pixels(), crop_pixels()]),
    ):
        for number, pixels in enumerate(pictures):
            save_dicom(server.root / uid / f"{number}.dcm", pixels, SeriesInstanceUID=uid, PatientID=patient)
        describe("cbis_ddsm", patient, uid, description)
    for number, malignancy in ((1, 3), (2, 5)):
        add_scan(database, number, [outline(malignancy=malignancy)])
        for path in list(save_scan(server.root / f"1.2.{number}", number).iterdir()):
            path.rename(path.with_suffix(".dcm"))
        describe("lidc_idri", f"LIDC-IDRI-000{number}", f"1.2.{number}")
    use_index(pd.DataFrame(rows))


def test_masses_are_fetched_without_whole_mammograms_and_then_prepared(server, collections, tmp_path, capsys):
    main(["fetch", "mass", "it's here"])
    printed = capsys.readouterr().out
    assert printed.startswith("Needed: 0.0 MB (patients: 2, series: 2).")
    assert "mass_case_description_train_set.csv and mass_case_description_test_set.csv from https://doi.org" in printed
    assert server.served == {"1.9.1", "1.9.2"}
    assert not (tmp_path / "home").exists()
    save_descriptions(tmp_path / "it's here")
    main(["prepare", "mass", "it's here", "out"])
    assert len(read_rows(tmp_path / "out" / "manifest.csv")) == 2


def test_only_scans_with_a_decided_nodule_are_fetched(server, collections, tmp_path):
    main(["fetch", "lidc", "007", "--patients", "1"])
    assert server.served == {"1.2.2"}
    main(["prepare", "lidc", "007", "out"])
    assert [row["case_id"] for row in read_rows(tmp_path / "out" / "manifest.csv")] == ["LIDC-IDRI-0002_0"]


def test_a_failed_download_says_why_and_resumes(server, collections, tmp_path):
    server.denied = {"1.9.2"}
    with pytest.raises(SystemExit, match=r"1 of 2 series did not arrive whole in data .*AccessDenied"):
        main(["fetch", "mass", "data"])
    server.denied, server.served = set(), set()
    main(["fetch", "mass", "data"])
    assert server.served == {"1.9.2"}

    (crop,) = tmp_path.glob("data/**/MG_1.9.1/*")
    crop.write_bytes(b"cut short")
    crop.with_suffix(".dcm1234").touch()
    server.served.clear()
    main(["fetch", "mass", "data"])
    assert server.served == {"1.9.1"}
    assert [path.read_bytes() for path in crop.parent.iterdir()] == [(server.root / "1.9.1" / "0.dcm").read_bytes()]


def test_a_batch_that_brings_nothing_ends_the_download(server, collections, monkeypatch):
    monkeypatch.setattr(fetch, "_BATCH_BYTES", 1)
    server.denied = {"1.9.1"}
    with pytest.raises(SystemExit, match="2 of 2 series did not arrive"):
        main(["fetch", "mass", "data"])
    assert not server.served


def test_patients_can_be_named_and_are_kept_as_typed(server, collections):
    main(["fetch", "calc", "data", "--patient_ids", "P_00003"])
    assert server.served == {"1.9.3"}
    with pytest.raises(SystemExit, match=r"'007' is no patient with a mass lesion.*like P_00001"):
        main(["fetch", "mass", "data", "--patient_ids", "P_00002,007"])


@pytest.mark.parametrize("count", ["0", "-1", "0001", "P_00001"])
def test_a_count_of_patients_must_be_a_count(capsys, count):
    with pytest.raises(SystemExit):
        main(["fetch", "mass", "data", "--patients", count])
    assert "is not a count" in capsys.readouterr().err


def test_nothing_is_fetched_in_a_dry_run_or_onto_a_full_disk(server, collections, tmp_path, monkeypatch):
    main(["fetch", "lidc", "data", "--dry_run"])
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    with pytest.raises(SystemExit, match=r"has 0\.1 MB free, and the download needs 0\.2 MB"):
        main(["fetch", "lidc", "data"])
    assert not server.served
    assert not (tmp_path / "data").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=re.escape("pip install --editable '.[fetch]'")):
        main(["fetch", "mass", "data"])


def test_the_index_that_idc_index_ships_has_one_needed_series_a_lesion(tmp_path, use_index):
    use_index(pd.read_parquet(idc_index_data.IDC_INDEX_PARQUET_FILEPATH, filters=[("collection_id", "=", "cbis_ddsm")]))
    for task, lesions, patients in (("mass", 1696, 892), ("calc", 1872, 753)):
        series = fetch.Fetch(task, tmp_path).series
        assert (len(series), len({item.patient_id for item in series})) == (lesions, patients)
