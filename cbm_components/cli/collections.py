"""`cbm fetch` and `cbm prepare`."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from cbm_components.cli.arguments import AddCommand, comma_separated
from cbm_components.shipped import COLLECTIONS
from cbm_components.spelling import command_line


def add_commands(add_command: AddCommand) -> None:
    fetch = add_command("fetch", help="download CBIS-DDSM or LIDC-IDRI from NCI Imaging Data Commons")
    fetch.add_argument("task", choices=COLLECTIONS)
    fetch.add_argument("folder", metavar="DIR", type=Path, help="receives the download; give it again to resume")
    limit = fetch.add_mutually_exclusive_group()
    limit.add_argument("--patients", metavar="N", type=_count, help="only the first N patients")
    limit.add_argument(
        "--patient_ids", metavar="ID,...", type=comma_separated, help="only these: P_00016, LIDC-IDRI-0001"
    )
    fetch.add_argument("--dry_run", action="store_true", help="show the size and stop")
    fetch.set_defaults(run=_fetch)

    prepare = add_command("prepare", help="turn a download of CBIS-DDSM or LIDC-IDRI into a manifest and crops")
    prepare.add_argument("task", choices=COLLECTIONS)
    prepare.add_argument("source", metavar="SOURCE", type=Path, help="the download; for mass and calc, with its CSVs")
    prepare.add_argument("out", metavar="OUT", type=Path, help="receives manifest.csv, the crops and exclusions.csv")
    prepare.set_defaults(run=_prepare)


def _count(text: str) -> int:
    # 0001 is more likely a patient than a count.
    if not (text.isascii() and text.isdigit()) or text.startswith("0"):
        raise ArgumentTypeError(f"{text!r} is not a count such as 5. To name patients, use --patient_ids.")
    return int(text)


def _fetch(options: Namespace) -> None:
    from cbm_components.data.collections.cbis_ddsm import HOME_PAGE, description_files
    from cbm_components.data.collections.fetch import Fetch, size_text, total_size

    task, folder = options.task, options.folder
    fetch = Fetch(task, folder, options.patients or options.patient_ids)
    patients = {series.patient_id for series in fetch.series}
    print(f"Needed: {size_text(total_size(fetch.series))} (patients: {len(patients)}, series: {len(fetch.series)}).")
    print(
        f"Still to download: {size_text(total_size(fetch.waiting))}. Free: {size_text(fetch.free_bytes)}.", flush=True
    )
    if options.dry_run:
        return
    fetch.download()
    print(f"The images are in {folder}. They are from The Cancer Imaging Archive, under CC BY 3.0: cite them.")
    labels = () if task == "lidc" else description_files(task).values()
    if names := [name for name in labels if not (folder / name).exists()]:
        print(f"The labels come apart from them. Download {' and '.join(names)} from {HOME_PAGE} into {folder}.")
    print("Next:", command_line(["cbm", "prepare", task, str(folder), f"data/{task}"]))


def _prepare(options: Namespace) -> None:
    from cbm_components.data.collections.cbis_ddsm import prepare_cbis_ddsm
    from cbm_components.data.collections.lidc import prepare_lidc
    from cbm_components.data.collections.output import EXCLUSIONS
    from cbm_components.data.manifest import MANIFEST

    task, source, out = options.task, options.source, options.out
    prepared = prepare_lidc(source, out) if task == "lidc" else prepare_cbis_ddsm(task, source, out)
    expected = prepared.lesions + prepared.excluded - prepared.by_rule
    print(f"Wrote {prepared.lesions} of {expected} lesions to {out / MANIFEST}.")
    for count, sentence in (
        (prepared.missing, "Left out {} with no image in the download."),
        (prepared.excluded - prepared.missing - prepared.by_rule, "Left out {} whose images cannot be used."),
        (prepared.by_rule, "Another {} are never used: their readers were undecided, or split them differently."),
        (prepared.unreadable, "Files that cannot be read: {}."),
        (prepared.dropped, "Lesions that the manifest had before and has no longer: {}."),
        (prepared.off_scale, "Ratings outside their scale, taken as unknown: {}."),
    ):
        if count:
            print(sentence.format(count))
    if prepared.excluded or prepared.unreadable:
        print(f"Every exclusion is listed with its reason in {out / EXCLUSIONS}.")
