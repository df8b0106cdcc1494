"""Time the review page in Chromium against `cbm review`, on a manifest and on one with ten times its rows.

.venv/bin/python scripts/benchmark_review.py lidc data/lidc

A time runs from the key press to the frame that shows its result.
"""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, sync_playwright

from cbm_components.data.manifest import find_manifest, read_manifest
from cbm_components.review.export import write_manifest

LESIONS = 30
READING_MS = 1000
TIMED_PRESS = """async ([key, watched]) => {
  const changed = new Promise((resolve) => new MutationObserver((_, observer) => resolve(observer.disconnect()))
    .observe(document.getElementById(watched), { childList: true }));
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await changed;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def measure(page: Page, url: str) -> dict[str, list[float]]:
    page.goto(url)
    page.get_by_label("Your name").fill("benchmark")
    page.keyboard.press("Enter")
    page.wait_for_selector("body:not(.loading)")
    times: dict[str, list[float]] = {"correction": [], "next lesion": [], "next lesion, with no pause": []}
    for _ in range(LESIONS):
        page.wait_for_timeout(READING_MS)
        times["correction"] += [page.evaluate(TIMED_PRESS, [key, "malignancy"]) for key in "pa"]
        times["next lesion"].append(page.evaluate(TIMED_PRESS, ["Enter", "case"]))
    times["next lesion, with no pause"] = [page.evaluate(TIMED_PRESS, ["Enter", "case"]) for _ in range(LESIONS)]
    start = time.perf_counter()
    page.keyboard.press("m")
    page.get_by_text("orange for").wait_for(timeout=0)
    return {**times, "saliency maps, once": [1000 * (time.perf_counter() - start)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    originals = read_manifest(find_manifest(options.data), ())
    for copies in (1, 10):
        lesions = [
            replace(lesion, case_id=f"{lesion.case_id}-{copy}", patient_id=f"{lesion.patient_id}-{copy}")
            for lesion in originals
            for copy in range(copies)
        ]
        with TemporaryDirectory() as folder, sync_playwright() as playwright:
            write_manifest(Path(folder), (), lesions)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            command = [sys.executable, "-c", "from cbm_components.cli import main; main()", "review", options.model]
            with subprocess.Popen([*command, folder, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
                try:
                    assert server.stdout
                    page = browser.new_page(viewport={"width": 1366, "height": 768})
                    results = measure(page, server.stdout.readline().split()[-1])
                    print(f"At the end, the worklist says: {page.inner_text('#tally')}")
                finally:
                    server.terminate()
        for name, times in results.items():
            median, slow = np.percentile(times, [50, 95])
            print(f"{len(lesions):>7,} lesions  {name:<28} median {median:5.0f} ms, 95th percentile {slow:5.0f} ms")


if __name__ == "__main__":
    main()
