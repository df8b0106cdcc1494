"""`cbm export`, `path`, `new` and `upgrade`: sharing a bundle, finding one, starting one, and updating one."""

import sys
from argparse import Namespace
from pathlib import Path

from cbm_components.cli.arguments import AddCommand, add_flag, add_model, comma_separated
from cbm_components.data.manifest import find_manifest
from cbm_components.errors import InputError
from cbm_components.shipped import BUNDLES, KINDS, find_bundle, shipped_bundle
from cbm_components.spelling import command_line


def add_commands(add_command: AddCommand) -> None:
    export = add_command(
        "export",
        help="write a model as a bundle zip, TorchScript and ONNX",
        description="Files to share, with no patient data, case identifier, log or local path. Prints their paths.",
    )
    add_model(export)
    add = export.add_argument
    add("out", metavar="OUT", type=Path, help="the folder to write into")
    add("--name", help="the bundle's name for a download (default: its folder's)")
    add("--version", metavar="X.Y.Z", help="default: that of its metadata")
    add("--formats", type=comma_separated, default="zip,torchscript,onnx", help="default: %(default)s")
    add("--check", metavar="DATA", type=Path, help="compare them with the model on this manifest's first lesions")
    add_flag(export, "overwrite", "replace files of the same name and version")
    export.set_defaults(run=_export)

    path = add_command("path", help="print the folder of an included bundle")
    path.add_argument("bundle", choices=BUNDLES)
    path.set_defaults(run=lambda options: print(shipped_bundle(options.bundle)))

    new = add_command(
        "new",
        help="start a task of your own, with other concepts",
        description="Write an untrained bundle for a kind of image, with a task file and a manual prior to fill in.",
    )
    add = new.add_argument
    add("kind", choices=KINDS, help="the included task whose images are most like yours, or any picture or volume")
    add("folder", metavar="DIR", type=Path, help="a new folder, whose name becomes the bundle's")
    add("--from_table", metavar="SHEET", type=Path, help="draft the task file from this sheet's columns and values")
    add("--concepts", metavar="NAME,...", type=comma_separated, default=[], help="the columns that hold concepts")
    meaning = "Malignant as the training cohort defines it."
    add("--label_meaning", metavar="TEXT", default=meaning, help="what malignant means in your cohort, as a sentence")
    new.set_defaults(run=_new)

    upgrade = add_command(
        "upgrade",
        help="rewrite the configs of a bundle from an earlier release",
        description="Its weights and its predictions do not change, and its old configs are kept beside the new.",
    )
    upgrade.add_argument("folder", metavar="FOLDER", type=Path, help="a trained model, or a task of your own")
    upgrade.set_defaults(run=_upgrade)


def _upgrade(options: Namespace) -> None:
    from cbm_components.bundle.migration import BACKUP, upgrade_bundle

    folder = find_bundle(options.folder)
    if (changed := upgrade_bundle(folder)) is None:
        print(f"{folder} is up to date.")
        return
    print(f"Upgraded {folder}. Its old configs are in {folder / BACKUP}.")
    for name in changed:
        print(f"The old {name} had changed handlers or engines, and the new one has not. Make that change again.")


def _new(options: Namespace) -> None:
    if not (options.from_table or options.concepts):
        raise InputError("cbm new needs your concepts. Pass --from_table SHEET, or --concepts NAME,...")
    folder, sheet = options.folder, options.from_table and find_manifest(options.from_table)
    from cbm_components.bundle.metadata import MANUAL_PRIOR
    from cbm_components.bundle.new_task import plain_draft, write_task
    from cbm_components.data.task.definition import TASK
    from cbm_components.data.task.draft import draft_task

    draft = draft_task(sheet, options.concepts) if sheet else plain_draft(options.concepts)
    write_task(folder, options.kind, draft, options.label_meaning)
    words = ["--config_file", str(folder / "configs" / "train.json"), "--dataset_dir", str(options.from_table or "DIR")]
    print(
        f"Wrote the bundle {folder}, with the concepts {', '.join(draft.content['concepts'])}.",
        *(f"Check: {doubt}" for doubt in draft.doubts),
        f"Read over {folder / TASK}, and fill in {folder / MANUAL_PRIOR} if few lesions are annotated. Then train:",
        command_line(["python", "-m", "monai.bundle", "run", "training", *words]),
        sep="\n",
    )


def _export(options: Namespace) -> None:
    check = options.check and find_manifest(options.check)
    from cbm_components.export.release import export_bundle

    settings = {name: getattr(options, name) for name in ("name", "version", "formats", "overwrite")}
    release = export_bundle(options.model, options.out, check=check, **settings)
    crops = f"{release.crops_compared} {'lesions' if check else 'generated crops'}"
    for kind, difference in release.differences.items():
        print(f"{kind}: within {difference:.1e} of the model in every probability, on {crops}.", file=sys.stderr)
    if release.left_out:
        print(f"Left out of the zip: {', '.join(release.left_out)}.", file=sys.stderr)
    if not release.names_authors:
        credit = "its authors in configs/metadata.json, and its data's source and terms in docs/data_license.txt"
        print(f"Before you publish this model, state {credit}.", file=sys.stderr)
    print(*release.paths, sep="\n")
