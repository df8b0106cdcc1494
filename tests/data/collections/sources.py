"""Tiny stand-ins for the collections."""

import sqlite3
from contextlib import closing

import numpy as np

from cbm_components.data.collections.lidc_annotations import SCALES
from tests.dicoms import save_series

PYLIDC_TABLES = f"""
CREATE TABLE scans (id, patient_id, series_instance_uid, slice_thickness, pixel_spacing);
CREATE TABLE zvals (scan_id, val);
CREATE TABLE annotations (id INTEGER PRIMARY KEY, scan_id, {", ".join(SCALES)});
CREATE TABLE contours (annotation_id, image_z_position, coords);
"""
HEIGHTS = np.arange(-200, -100, 4.0)
SPACING = 2


def outline(column=30, row=20, height=-152, radius=2, **ratings):
    """A diamond on one slice, whose diameter is twice `radius` in pixels."""
    corners = [(column - radius, row), (column, row - radius), (column + radius, row), (column, row + radius)]
    return height, corners, {**dict.fromkeys(SCALES, 1), "malignancy": 5, **ratings}


def add_scan(database, number, outlines, heights=HEIGHTS, patient=None):
    """Annotate the series 1.2.`number`, of the patient LIDC-IDRI-000`number` unless another is given."""
    with closing(sqlite3.connect(database)) as connection, connection:
        scan = (number, f"LIDC-IDRI-{patient or number:04}", f"1.2.{number}", 4.0, SPACING)
        connection.execute("INSERT INTO scans VALUES (?, ?, ?, ?, ?)", scan)
        connection.executemany("INSERT INTO zvals VALUES (?, ?)", [(number, float(z)) for z in heights[::-1]])
        for height, corners, ratings in outlines:
            values = [number, *(ratings[name] for name in SCALES)]
            row = connection.execute(f"INSERT INTO annotations VALUES (NULL{', ?' * len(values)})", values).lastrowid
            coords = "\n".join(f"{x},{y}" for x, y in corners)
            connection.execute("INSERT INTO contours VALUES (?, ?, ?)", (row, height, coords))


def save_scan(folder, number, heights=HEIGHTS, seed=0, **attributes):
    hu = np.random.default_rng(seed).integers(-1000, 400, (len(heights), 48, 56))
    usual = {"SeriesInstanceUID": f"1.2.{number}", "PixelSpacing": [SPACING, SPACING], "SliceThickness": 4}
    return save_series(folder, hu, heights, **usual | attributes)


def crop_pixels(seed=0):
    return np.random.default_rng(seed).integers(20_000, 65_535, (12, 10), dtype=np.uint16)


def mask_pixels():
    rows, columns = np.mgrid[:90, :70]
    return (255 * (np.hypot(rows - 40, columns - 30) < 13)).astype(np.uint8)


def save_descriptions(folder):
    """Two masses. That of P_0000n is said to have its crop in series 1.9.n and its mask in 1.8.n."""
    header = (
        "patient_id,breast_density,left or right breast,image view,abnormality id,mass shape,mass margins,pathology,"
        "cropped image file path,ROI mask file path\n"
    )
    rows = [
        f'P_{n:05},3,LEFT,CC,1,OVAL,OBSCURED,BENIGN,a/1.7/1.9.{n}/000000.dcm,"a/1.7/1.8.{n}/000001.dcm\n"\n'
        for n in (1, 2)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mass_case_description_train_set.csv").write_text(header + rows[0])
    (folder / "mass_case_description_test_set.csv").write_text(header + rows[1])
    return folder


def cut_short(path, count=3):
    path.write_bytes(path.read_bytes()[:-count])
