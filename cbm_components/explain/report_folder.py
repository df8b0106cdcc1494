"""Whether a folder can take a manifest's reports. It imports nothing heavy, so that a refusal comes at once."""

from pathlib import Path

from cbm_components.errors import InputError

INDEX, PAGES = "index.html", "lesions"
MOST_ROWS = 2000
_OURS = b'<meta name="generator" content="cbm-components '


def check_report_folder(folder: Path, rows: int, *, overwrite: bool) -> None:
    """Even with `overwrite`, nothing is deleted, and only a page that this program wrote is replaced."""
    if rows > MOST_ROWS:
        raise InputError(
            f"The manifest has {rows:,} rows, over the limit of {MOST_ROWS:,} for --report. Split it, or write a table "
            "with --output."
        )
    if folder.suffix.lower() in (".html", ".htm") or any(
        p.exists() and not p.is_dir() for p in (folder, folder / PAGES)
    ):
        raise InputError(f"--report {folder} is no folder for a manifest's pages. Give a new folder's name.")
    taken = [path for path in (folder / INDEX, *folder.glob(f"{PAGES}/*.html")) if path.exists()]
    if foreign := next((path for path in taken if not _is_our_page(path)), None):
        raise InputError(f"{foreign} is not a page of cbm predict, so it is never replaced. Choose another folder.")
    if taken and not overwrite:
        raise InputError(f"--report {folder} holds pages already. Choose another folder, or pass --overwrite true.")


def _is_our_page(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _OURS in file.read(512)
    except OSError:
        return False
