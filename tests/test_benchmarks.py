"""Every benchmark at a tiny size. No test says anything of how long something takes."""

import contextlib
import io
import json
import os
import re
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from benchmarks.harness import processes, tasks, timing
from cbm_components import cli, load_model, read_manifest
from cbm_components.review.strategies import STRATEGIES
from cbm_components.training.train import open_training_config
from tests.dicoms import save_dicom, save_series
from tests.helpers import NODULE, edit_manifest, read_json, read_rows, train
from tests.vlm import seeded

TIME = r" +[\d.]+ s"
RATIO = r"[\d.]+ times as fast"


@pytest.fixture
def benchmark(monkeypatch, capsys):
    """Runs one with some of its module's names replaced, and returns the lines that it printed."""

    def run(name, *arguments, **replaced):
        module = import_module(f"benchmarks.{name}")
        for attribute, value in replaced.items():
            monkeypatch.setattr(module, attribute, value)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        capsys.readouterr()
        module.main()
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def task(run):
    """A bundle all of whose recipes are tiny."""
    (run / "configs" / "paper.json").write_text(json.dumps({"selection_warmup": 30, "patience": 20}))
    return run.rename("tiny")


def run_here(command, folder=None):
    """`run_process` without the seconds of imports that each of dozens of fresh processes would cost."""
    program, *words = map(str, command)
    printed = io.StringIO()
    with contextlib.chdir(folder or "."), contextlib.redirect_stdout(printed), timing.Stopwatch() as watch:
        try:
            with mock.patch.object(sys, "argv", words[1:]):
                if [program] == processes.CBM:
                    cli.main(words)
                elif words[0] == "-m":
                    runpy.run_module(words[1], run_name="__main__", alter_sys=True)
                else:
                    exec(words[1], {})
        except SystemExit as stop:
            if stop.code:
                raise
    return processes.Finished(printed.getvalue(), watch.seconds, processes.own_peak_bytes())


def assert_lines(lines, *patterns):
    assert len(lines) == len(patterns), lines
    for line, pattern in zip(lines, patterns, strict=True):
        assert re.fullmatch(pattern, line), (line, pattern)


def python(program):
    return [sys.executable, "-c", program]


def test_every_benchmark_has_a_test_here():
    names = {path.stem for path in Path(processes.__file__).parents[1].glob("[a-z]*.py")}
    assert names == set(re.findall(r'benchmark\(\s*"(\w+)"', Path(__file__).read_text()))


def test_evaluation(benchmark):
    loop, ours, agreement = benchmark("evaluation", "--lesions", 200, LOOPED=1)
    assert re.match(f"the loop{TIME}", loop)
    assert re.fullmatch(f"ours{TIME} .*, {RATIO}", ours)
    assert float(agreement.split()[-1].rstrip(".")) < 2e-6


def test_a_ratio_is_the_baseline_over_the_time(capsys):
    timing.print_time("ours", 2, "an epoch", baseline=5)
    assert capsys.readouterr().out.split() == "ours 2.000 s an epoch, 2.5 times as fast".split()  # noqa: SIM905


def test_a_process_gives_its_output_and_its_peak_memory(tmp_path):
    holding = python("import os, time; held = b'x' * 100_000_000; print(os.getcwd()); time.sleep(0.3)")
    finished = processes.run_process(holding, tmp_path.parent)
    assert finished.printed == f"{tmp_path.parent}\n"
    assert finished.peak_bytes > 1e8
    assert 1e8 < processes.peak_held_bytes(holding) < 1.5e8
    assert processes.in_fresh_process(eval, "'torch' in __import__('sys').modules") is False


@pytest.mark.parametrize("measure", [processes.run_process, processes.peak_held_bytes])
def test_a_command_that_fails_is_not_measured(measure):
    with pytest.raises(SystemExit, match=r"(?s)This failed: .*ZeroDivisionError"):
        measure(python("1 / 0"))


def test_a_server_that_does_not_start_says_why():
    with pytest.raises(SystemExit, match="does not exist"), processes.review_server("lidc", "nowhere"):
        pytest.fail("It gave an address.")


def test_a_measured_process_imports_no_more_than_it_must():
    program = "import sys; sys.path.insert(0, sys.argv[1]); import benchmarks.prediction; print(*sys.modules)"
    imported = processes.run_process([*python(program), Path(__file__).parents[1]]).printed.split()
    assert not {"torch", "monai", "numpy"} & set(imported)


def test_ready_crops_can_be_repeated(mass_cohort, tmp_path):
    tasks.write_manifest(tmp_path, tasks.repeated(tasks.manifest_rows(mass_cohort), 3, tmp_path))
    lesions = read_manifest(tmp_path, ())
    assert len({lesion.patient_id for lesion in lesions}) == 180
    assert [lesion.image.resolve() for lesion in lesions] == 3 * [one.image for one in read_manifest(mass_cohort, ())]


@pytest.fixture
def allocator():
    """Stands for `reuse_freed_memory`, and shows among the printed lines when it was called."""
    return lambda: print("tuned")


def test_epoch(benchmark, task, allocator):
    lines = benchmark("epoch", task, "--lesions", 30, reuse_freed_memory=allocator)
    ours = [f"bundle, --amp {amp}{TIME} an epoch, {RATIO}" for amp in (False, True)]
    assert_lines(lines, f"plain MONAI{TIME} an epoch", "tuned", *ours)


@pytest.mark.parametrize("kind", [("pristine_run", "pristine_cohort"), ("mass_model", "mass_cohort")], ids=["CT", "MG"])
def test_batch(benchmark, kind, request, allocator):
    replaced = {"reuse_freed_memory": allocator}
    replaced["open_training_config"] = lambda task, _, options: open_training_config(task, "train", options)
    lines = benchmark("batch", *map(request.getfixturevalue, kind), "--lesions", 4, **replaced)
    names = ["the paper's network", "plain MONAI", "ours, from Python", "busy: plain MONAI", "busy: ours"]
    names += ["reuse: paper, tuned", "reuse: ours", "reuse: ours, --amp"]
    rows = [rf"{name}{TIME} \d+ a second, {RATIO}" for name in names]
    assert_lines(lines, *rows[:5], "tuned", *rows[5:])


def test_recipes(benchmark, task, cohort):
    ours = [f"{recipe}.json{TIME}, {RATIO}" for recipe in ("train", "quick")]
    ours.append(f"train.json, no drawings{TIME}, {RATIO}")
    assert_lines(benchmark("recipes", task, cohort), f"paper.json{TIME} at least, extrapolated", *ours)


def test_few_annotations(benchmark, task, cohort):
    lines = benchmark("few_annotations", task, cohort)
    assert [lines[0], lines[5]] == ["0% annotated, 1 draw(s)", "10% annotated, 3 draw(s)"]
    mean, *draws = map(float, re.findall(r"(?:auc: |draw | (?=[\d.]+(?: [\d.]+)?$))([\d.]+)", lines[7]))
    assert len(draws) == 3
    assert mean == pytest.approx(np.mean(draws), abs=0.002)


def test_cross_validation_reads_no_test_lesion(benchmark, task, cohort):
    arguments = task, cohort, "--fractions", "1", "--taught_by", "both"
    before = benchmark("cross_validation", *arguments)
    assert re.fullmatch(r"both,1.0(,[01]\.\d+){12}", before[1])
    edit_manifest(cohort, lambda row: {"large": 1 - int(row["large"])} if row["split"] == "test" else {})
    assert benchmark("cross_validation", *arguments) == before


@pytest.mark.skipif("CBM_TEST_DOWNLOADS" not in os.environ, reason="downloads the backbone's weights")
def test_drawings(benchmark, cohort):
    aucs = dict(line.rsplit(maxsplit=1) for line in benchmark("drawings", "lidc", cohort))
    assert float(aucs["large"]) > 0.9


def test_views(benchmark, task, cohort):
    def as_views(row):
        return {"lesion_id": "1", "patient_id": f"{row['split']}-{row['malignant']}-{int(row['case_id'][-2:]) // 5}"}

    edit_manifest(cohort, as_views)
    train(Path("paired"), dataset_dir=cohort)
    assert "pooled" in "\n".join(benchmark("views", "paired", cohort)).lower()


def test_maps(benchmark, cohort):
    lines = benchmark("maps", "lidc", cohort, "--drawings", 4, "--lesions", 1)
    assert sum(line.startswith("| all that have maps | ") for line in lines) == 2
    assert lines[-1].startswith("A report with its maps takes")


def test_bootstrap(benchmark):
    lines = benchmark("bootstrap", RESAMPLES=20, LESIONS=[50])
    assert_lines(lines, f"the loop{TIME} for 50 lesions", f"ours{TIME} with .*, {RATIO}", "They differ by at most .*")
    assert float(lines[2].split()[-1].rstrip(".")) < 1e-6


def test_grouping(benchmark):
    same = "The groups and their order are the same in every scan."
    lines = benchmark("grouping", "--scans", 2)
    assert_lines(lines, rf"pylidc{TIME} for \d+ nodules in 2 scans", f"cbm{TIME}, {RATIO}", same)


def test_flags(benchmark, pristine_run, cohort, tmp_path):
    hu = np.full((1, 120, 120), -1000.0)
    hu[:, 20:100, 20:100] = 40
    for left, value in ((25, -850), (45, -100), (65, 600)):
        hu[:, 30:60, left : left + 15] = value
    lines = benchmark(
        "flags", pristine_run, cohort, "--whole", save_series(tmp_path / "chest", hu, [5]), "0,0,5", POINTS=4
    )
    tissues = [rf"{name} +[\d.]+% of 4 flagged, 0 refused" for name in ("lung", "fat", "soft tissue", "bone")]
    air = "air outside the body +100.0% of 4 flagged, 0 refused"
    assert_lines(lines, r"test lesions +[\d.]+% of 15 flagged, 0 refused", "its own lesion .*", air, *tissues)


def test_flags_in_mammograms(benchmark, mass_model, mass_cohort):
    whole = "--whole", mass_cohort / "phantom-0001.png", "0,0,20,20"
    lines = benchmark("flags", mass_model, mass_cohort, "--other", mass_cohort, *whole, POINTS=4, BOX_PIXELS=(16, 20))
    names = (
        "test lesions",
        "their negatives",
        "in too tight a box",
        "the other task's",
        "its own lesion",
        "normal breast",
    )
    assert_lines(lines, *(rf"{name} +[\d.]+% of \d+ flagged.*" for name in names))
    assert lines[3].split()[3:] == lines[0].split()[2:]  # here they are the same lesions


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (
            ("pristine_run", "pristine_cohort"),
            ["click 3 mm off", "slices 3 times as thick", "pixels 1.5 times as wide"],
        ),
        (("mass_model", "mass_cohort"), ["box 25% too loose", "box 25% too tight", "0.085 mm pixels"]),
    ],
    ids=["CT", "MG"],
)
def test_robustness(benchmark, kind, changes, request):
    model, cohort = map(request.getfixturevalue, kind)
    lines = benchmark("robustness", model, cohort)
    if "click 3 mm off" in changes:
        assert_lines(
            [lines.pop()], r"a click on another slice +flips 0 of [1-9]\d* suspicious cancers"
        )  # one slice each
    assert_lines(
        lines, *(rf"{name} +flagged +[\d.]+%  diagnosis [\d.]+  concepts [\d.]+" for name in ("as annotated", *changes))
    )
    scores = [float(line.split()[-1]) for line in lines]
    assert scores[0] == pytest.approx(read_json(model / "metrics.json")["test"]["concept_auc"], abs=0.03)
    assert scores[1] != scores[0]


def test_annotation_order(benchmark, task, cohort):
    arguments = f"{task}={cohort}", "--seeds", 2, "--output_dir", "out"
    lines = benchmark("annotation_order", *arguments, FRACTIONS=(0.05, 0.1))
    rows = [rf"{strategy} *[\d.]+ [\d.]+ \| .* ± .* \| .* ± .* \| 2, 2" for strategy in STRATEGIES]
    assert_lines(lines, "", "tiny: AUC .*", *rows, "", "all tasks: AUC .*", *rows)
    assert [row["annotated_patients"] for row in read_json("out/tiny-1.json")["rows"]] == [0, 2, 4] * len(STRATEGIES)
    assert Path("out", "annotation-curve.svg").is_file()
    assert benchmark("annotation_order", *arguments, Loop=None) == lines  # finished loops are reused


def test_corrections(benchmark, task, cohort):
    lines = benchmark("corrections", task, cohort, "--seeds", 1, "--folds", 2, "--fractions", 1)
    scores = r"( +[\d.]+){4} \|( +[\d.]+){4} \| +[\d.]+ +[\d.]+ \| +[\d.]+ +[+-][\d.]+ -> +[\d.]+ +[+-][\d.]+"
    rows = [rf"100% +{rule} +{reader}{scores}" for rule in ("evidence", "replace") for reader in ("right", "erring")]
    assert_lines(lines, ".*AUC.*", *rows, r"A head on the true concepts: AUC [\d.]+")
    assert len({line.split()[3] for line in lines[1:5]}) == 1  # before any check
    assert len({tuple(line.split()[3:]) for line in lines[1:5]}) == 4


def test_memory(benchmark, mass_model, mass_cohort):
    assert_lines(benchmark("memory", mass_model, mass_cohort, COPIES=[2]), r" +120 lesions +[1-9][\d,]+ MB")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_prediction(benchmark, pristine_run, scan):
    expected = load_model(pristine_run).explain(scan, at=NODULE).malignancy
    for path in list(scan.iterdir()):
        path.rename(path.with_suffix(".dcm"))
    archive, at = shutil.make_archive("scan", "zip", scan), ",".join(map(str, NODULE))
    lines = benchmark("prediction", pristine_run, archive, f"--at={at}", REPEATS=1, ROWS=1, run_process=run_here)
    process = r" +(call \S+  )?process \S+  megabytes \S+"
    ours = rf"{process}  malignancy {expected:.4g}"
    assert_lines(
        lines,
        rf"MONAI{process}  malignancy \S+",
        f"Python API{ours}",
        f"cbm predict{ours}",
        rf"  The call is {RATIO}, and the process {RATIO}, in [\d.]+ of the memory.",
        f"Python API, 10 times the slices{ours}",
        f"cbm predict, 10 times the slices{ours}",
        f"Python API, zip{ours}",
        f"cbm predict, zip, --report{ours}",
        *(f"{name}, {rows} rows{process}" for rows in (1, 10) for name in ("cbm predict", "inference.json")),
    )


def test_marks(benchmark, nodule_model, mass_model, allocator):
    tiny = {"REPEATS": 1, "SCANS": [(18, 64, 64)], "PICTURES": [(320, 340)], "LESIONS": [12], "run_process": run_here}
    lines = benchmark("marks", "--ct", nodule_model, "--picture", mass_model, reuse_freed_memory=allocator, **tiny)

    def alike(*names):
        """Forms of one lesion, which have the score of the first."""
        score = next(line for line in lines if line.startswith(f"  {names[0]} ")).split()[-1]
        return [rf"  {name}{TIME} [\d.]+ times as long, malignancy {score}" for name in names]

    masks = ".nii|.nii.gz|.nrrd|.mha|.seg.nrrd|SEG|SEG, label map|RTSTRUCT|.nrrd, 16 bits"
    by_mask, size = alike("point", *masks.split("|")), "18 slices of 64 by 64"
    assert_lines(
        lines,
        *("tuned", f"Masks of {size}, on DICOM", *by_mask, f"Masks of {size}, on .nii", *by_mask),
        *(f"In memory, {size}", *alike("file", "nibabel", "SimpleITK", "MetaTensor", "array")),
        *("A PNG of 320 by 340", *alike("box", "mask, grey", "mask, RGBA", "mask, red", "PIL image", "array")),
        "cbm import",
        *(f"  {name}{TIME} Wrote 12 of 12 .*" for name in (".mrk.json", "detections", "LUNA16", "VinDr-Mammo")),
    )


def test_commands(benchmark, pristine_run, cohort):
    # These three have no tiny size, and tests of their own. Their arguments are still checked.
    with (
        mock.patch("cbm_components.demo.run_demo") as demo,
        mock.patch("cbm_components.study.runner.run_study") as study,
        mock.patch("cbm_components.export.release.export_bundle") as export,
    ):
        tiny = {"config_file": lambda _, name: pristine_run / "configs" / name}
        lines = benchmark("commands", "lidc", cohort, run_process=run_here, **tiny)
    on_a_cohort = "training|evaluation|inference|cbm predict|explain_manifest|cbm study|cbm export --check|cbm review"
    count = sum(row["split"] == "train" for row in read_rows(cohort / "manifest.csv"))
    assert_lines(
        lines,
        *(f"cbm {name}{TIME}" for name in ("--help", "path", "new", "export", "demo")),
        *(f"{name}{TIME} for {count} lesions" for name in on_a_cohort.split("|")),
    )
    assert (demo.call_count, study.call_count, export.call_count) == (1, 1, 2)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_review(benchmark, mass_model, mass_cohort):
    lines = benchmark("review", mass_model, mass_cohort, COPIES=2, LESIONS=2, READING_MS=0)
    signing_in = ("sign-in, new reader", "sign-in, has answered all")
    steps = (*signing_in, "correction", "next lesion", "next lesion, with no pause", "saliency maps")
    assert_lines(lines, "120 lesions", *(rf"  {step} +median +\d+ ms, slowest +\d+ ms, of \d+" for step in steps))


def test_zero_shot_with_our_encoder_in_place_of_the_authors(benchmark, capsys):
    torch.save(seeded.mammo_clip_checkpoint("b2"), "b2.pt")
    Path("vocab.txt").write_text("\n".join(seeded.TOKENS) + "\n")
    save_dicom(Path("breast.dcm"), seeded.breast("small", 500, 400, 0.7))
    files = "--checkpoint", "b2.pt", "--vocabulary", "vocab.txt", "--save", "saved.json"
    arguments = "mammo_clip_b2", "mass", "clone", "breast.dcm", "--concepts", 2, *files
    with pytest.raises(SystemExit):
        benchmark("zero_shot", *arguments)
    assert "clone is not a folder" in capsys.readouterr().err

    Path("clone").mkdir()
    here = {"in_fresh_process": lambda function, *given: function(*given)}
    lines = benchmark("zero_shot", *arguments, authors_mammo_clip=import_module("benchmarks.zero_shot").ours, **here)
    assert_lines(
        lines,
        "2 concepts of 1 images",
        *(rf"{side} +loads in .* within [\d.]+ GB" for side in ("cbm", "authors")),
        f"Ours is {RATIO}, and in CPU time {RATIO}.",
        r"Largest differences: images 0e\+00, texts 0e\+00, probabilities 0e\+00",
    )
    assert np.shape(read_json("saved.json")["probabilities"]) == (1, 2)
