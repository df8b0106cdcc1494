import csv
import io
import random

from cbm_components.files import csv_text


def test_any_text_comes_back_in_its_own_cell():
    generator = random.Random(0)
    rows = [{name: "a" + "".join(generator.choices('\r\n", é', k=3)) for name in "xy"} for _ in range(300)]
    assert list(csv.DictReader(io.StringIO(csv_text(["x", "y"], rows), newline=""))) == rows


def test_rows_end_in_a_line_feed_and_formulas_stay_text():
    rows = [{"x": "=1", "y": -1}, {"x": "\r=1", "y": None}]
    assert csv_text(["x", "y"], rows) == "x,y\n'=1,-1\n\"'\r=1\",\n"
