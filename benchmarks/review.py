"""Time the review page in Chromium against `cbm review`: on a large manifest, on whole scans and on whole mammograms.

python -m benchmarks.review lidc data/lidc --scan LIDC-IDRI-0001.zip --mammogram MG1_J2KI.dcm

A time runs from the key press or click to the frame that shows its result. Each scan and mammogram is a copy under a
name of its own, so that the server has to read it anew.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.harness.processes import review_server
from benchmarks.harness.tasks import manifest_rows, repeated, task_parser, write_manifest
from benchmarks.harness.timing import Stopwatch
from cbm_components import load_model
from cbm_components.data.manifest import COLUMNS, MANIFEST
from cbm_components.data.modalities import CTCrop, MammogramCrop, Modality
from cbm_components.review.cache import CACHE
from cbm_components.review.cohort import Cohort, identity_of
from cbm_components.review.folder import list_images
from cbm_components.review.places import Places
from cbm_components.review.store import Review, ReviewStore, now

COPIES = 10
SERIES = 1000
LESIONS = 8
MAMMOGRAMS = 3
READING_MS = 1000
MAMMOGRAM_READING_MS = 3000
TIMED = """async (key) => {
  const start = key ? performance.now() : window.lastClick;
  if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (document.body.matches(".loading, [aria-busy=true]") || !document.querySelector("#rows li")) {
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def report(name: str, times: Sequence[float]) -> None:
    print(f"  {name:<34} median {median(times):6.0f} ms, slowest {max(times):6.0f} ms, of {len(times)}", flush=True)


def sign_in(browser: Browser, url: str, reader: str) -> tuple[Page, float]:
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(0)
    page.goto(url)
    page.evaluate("addEventListener('pointerup', () => { window.lastClick = performance.now(); }, true)")
    page.get_by_label("Your name").fill(reader)
    page.get_by_role("button", name="Start reading").click()
    return page, page.evaluate(TIMED)


def time_reading(page: Page, lesions: int, reading_ms: int) -> None:
    corrections, following = [], []
    for _ in range(lesions):
        page.wait_for_timeout(reading_ms)
        corrections += [page.evaluate(TIMED, key) for key in "ap"]
        following.append(page.evaluate(TIMED, "Enter"))
    report("correction", corrections)
    report("next lesion", following)
    report("next lesion, with no pause", [page.evaluate(TIMED, "Enter") for _ in range(lesions)])


def time_manifest(browser: Browser, task: str, dataset_dir: Path, folder: Path) -> None:
    rows = repeated(manifest_rows(dataset_dir), COPIES, folder)
    write_manifest(folder, rows, {*COLUMNS} - {"malignant"})  # as a cohort that awaits its readers
    answers = dict.fromkeys(load_model(task).concepts, 0)
    lesions = Cohort(folder / MANIFEST, [], seed=0, fold=0).lesions.values()
    (folder / "reviews").mkdir()
    reviews = (Review(one.case_id, "done", 1, answers, False, "0" * 12, identity_of(one), now()) for one in lesions)
    ReviewStore(folder / "reviews").add(*reviews)
    print(f"{len(rows):,} lesions")
    with review_server(task, folder) as url:
        page = sign_in(browser, url, "first")[0]
        for name, reader in (("new reader", "new"), ("has answered all", "done")):
            sittings = [sign_in(browser, url, reader) for _ in range(3)]
            report(f"sign-in, {name}", [milliseconds for _, milliseconds in sittings])
            for other, _ in sittings:
                other.close()
        time_reading(page, LESIONS, READING_MS)
        with Stopwatch() as maps:
            page.keyboard.press("m")
            page.get_by_text("green where").or_(page.get_by_text("has no map")).wait_for()
        report("saliency maps", [1000 * maps.seconds])
        page.close()


def time_folder(browser: Browser, task: str, modality: Modality, folder: Path, lesions: int, reading_ms: int) -> None:
    """The first images get a lesion each beforehand, and the reader marks the last three."""
    (store := folder / "reviews").mkdir()
    with Stopwatch() as listing:
        images = list_images(folder, modality, store / CACHE)
    report("listing, the first time", [1000 * listing.seconds])
    places = Places(Cohort(folder, [], seed=0, fold=0, images=images), ReviewStore(store))
    image = modality.open(images[0].path)
    for row in list(places.cohort.images.values())[: 2 * lesions + 1]:
        if task == "lidc":
            places.add(replace(row, center=tuple(image.to_patient(image.last * [0.3, 0.5, 0.5]).tolist())), "first")
        else:
            height, width = image.pixels.shape
            places.add(replace(row, box=(width // 4, height // 3, width // 4 + 600, height // 3 + 600)), "first")
    with Stopwatch() as listing:
        list_images(folder, modality, store / CACHE)
    report("listing, the second time", [1000 * listing.seconds])
    starting = Stopwatch().__enter__()
    with review_server(task, folder) as url:
        starting.__exit__()
        report("cbm review, to its address", [1000 * starting.seconds])
        page, milliseconds = sign_in(browser, url, "new")
        report("sign-in", [milliseconds])
        time_reading(page, lesions, reading_ms)
        report("a new lesion, marked to explained", [time_marking(page, one.name, task) for one in images[-3:]])
        page.close()


def time_marking(page: Page, name: str, task: str) -> float:
    page.keyboard.press("/")
    page.keyboard.type(f"{name}\n")
    page.evaluate(TIMED)
    page.mouse.move(420, 330)
    page.mouse.down()
    if task != "lidc":
        page.mouse.move(490, 400)
    page.mouse.up()
    milliseconds = page.evaluate(TIMED)
    assert page.is_visible("#malignancy"), page.text_content("#notice")
    return milliseconds


def linked_copies(files: Sequence[Path], count: int, folder: Path) -> Path:
    for number in range(count):
        (copy := folder / f"patient{number}").mkdir(parents=True)
        for file in files:
            (copy / file.name).hardlink_to(file)
    return folder


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--scan", type=Path, help="a zip of one whole CT series")
    parser.add_argument("--mammogram", type=Path, help="a whole mammogram's file")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser, folder = playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(scratch)
        (folder / "manifest").mkdir()
        time_manifest(browser, options.task, options.dataset_dir, folder / "manifest")
        if options.scan:
            shutil.unpack_archive(options.scan, folder / "scan")
            files = [path for path in (folder / "scan").rglob("*") if path.is_file()]
            print(f"A folder of {SERIES:,} whole CT series, of {len(files)} files each")
            time_folder(browser, "lidc", CTCrop(), linked_copies(files, SERIES, folder / "ct"), LESIONS, READING_MS)
        if options.mammogram:
            print("A folder of whole mammograms")
            copies = linked_copies([Path(shutil.copy(options.mammogram, folder))], 2 * MAMMOGRAMS + 4, folder / "mg")
            time_folder(browser, "mass", MammogramCrop(), copies, MAMMOGRAMS, MAMMOGRAM_READING_MS)


if __name__ == "__main__":
    main()
