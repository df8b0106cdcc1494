"""Build every file of a release into an empty folder: the wheel, each bundle's zip, and TorchScript and ONNX.

.venv/bin/python scripts/release.py dist
"""

import argparse
import subprocess
import sys
from pathlib import Path

from cbm_components import export_bundle
from cbm_components.bundle.metadata import METADATA
from cbm_components.export.archive import checksum_line, shared_files, write_zip
from cbm_components.files import read_json
from cbm_components.shipped import BUNDLES, TASKS, shipped_bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    if any(out.glob("*")):
        parser.error(f"{out} is not empty. Give a new folder.")
    for name in BUNDLES:
        if name in TASKS:
            export_bundle(name, out)
        else:
            _zip_without_weights(name, out)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(out)]
    subprocess.run([*build, str(Path(__file__).resolve().parents[1])], check=True)
    files = sorted(path for path in out.iterdir() if path.suffix != ".sha256")
    (out / "SHA256SUMS").write_bytes(b"".join(checksum_line(path, path.name) for path in files))
    print(*sorted(out.iterdir()), sep="\n")


def _zip_without_weights(name: str, out: Path) -> None:
    metadata = read_json(shipped_bundle(name) / METADATA)
    path = out / f"{name}_v{metadata['version']}.zip"
    write_zip(path, name, shared_files(shipped_bundle(name), metadata))
    path.with_suffix(".zip.sha256").write_bytes(checksum_line(path, path.name))


if __name__ == "__main__":
    main()
