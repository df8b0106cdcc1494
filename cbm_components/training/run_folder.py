"""A run's output folder: who may write to it, and whether it can be resumed."""

import itertools
import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cbm_components import __version__
from cbm_components.bundle.configs import LOCAL_SETTINGS
from cbm_components.bundle.metadata import FORMAT_VERSION, METRICS, MODEL, PREDICTIONS, RECORD, read_versioned
from cbm_components.bundle.shipped import TASKS
from cbm_components.errors import InputError
from cbm_components.files import json_text, write_text
from cbm_components.training.folder_lock import FolderLock

CHECKPOINT = "checkpoint.pt"
LOGS = "logs"

_WRITTEN = (METRICS, PREDICTIONS, CHECKPOINT, LOGS, "models", "configs", "docs", "LICENSE")
_PACKAGES = (
    "torch",
    "monai",
    "pytorch-ignite",
    "timm",
    "numpy",
    "scipy",
    "scikit-learn",
    "nibabel",
    "pillow",
    "pydicom",
)
_REMEDY = "Choose another --output_dir, or pass --overwrite true to replace it."


def package_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "cbm-components": __version__}
    return own | {name: version(name) for name in _PACKAGES}


def _record_in(folder: Path) -> dict[str, Any]:
    """Read anew each time: until the lock is held, another run may write it."""
    return read_versioned(folder / RECORD) if (folder / RECORD).exists() else {}


class RunFolder:
    """Refuses a folder that holds anything that training would destroy. It writes nothing before `claim`.

    Args:
        output_dir: By default `runs/<bundle name>`, numbered if another run has that name.
        bundle_root: The bundle that is being trained.
        config: The running config. An interrupted run resumes only under the same one.
        overwrite: Whether to replace an earlier run.
    """

    def __init__(
        self, *, output_dir: str | Path | None, bundle_root: str | Path, config: dict[str, Any], overwrite: bool = False
    ) -> None:
        self.bundle_root = Path(bundle_root)
        self.config = json.loads(json_text(config))
        self.overwrite = overwrite
        self.path = self._default_path() if output_dir is None else Path(output_dir)
        self._lock = FolderLock(self.path, holder="run", option="--output_dir")
        self._refuse_obstacle()

    def claim(self, inputs: dict[str, Any]) -> None:
        """Take the folder, and clear it unless it holds this run's checkpoint.

        Args:
            inputs: What the run depends on besides its config, such as the data's fingerprint.
        """
        self._lock.acquire()
        self._refuse_obstacle()
        if (self.path / CHECKPOINT).exists():
            record = _record_in(self.path)
            if not self.config.get("init_from"):  # then the same data is divided alike, whatever its record lacks
                record = inputs | record
            changed = [name for name in inputs if record.get(name) != inputs[name]]
            if not changed and not self._changed_settings(record):
                return
            if not self.overwrite:
                raise InputError(f"{self.path} holds an interrupted run with another {changed[0]}. {_REMEDY}")
        for entry in (self.path / name for name in _WRITTEN):
            if entry.is_dir():
                shutil.rmtree(entry)
            entry.unlink(missing_ok=True)
        record = {"format_version": FORMAT_VERSION, **inputs, "packages": package_versions(), "config": self.config}
        write_text(self.path / RECORD, json_text(record))

    def release(self) -> None:
        self._lock.release()

    def finish(self, metrics: dict[str, Any]) -> None:
        """Write the metrics, which mark the run as finished."""
        write_text(self.path / METRICS, json_text(metrics))
        (self.path / CHECKPOINT).unlink(missing_ok=True)
        self.release()
        self._lock.path.unlink(missing_ok=True)

    def _default_path(self) -> Path:
        def is_usable(path: Path) -> bool:
            if self._obstacle(path):
                return False
            if self.overwrite or not (path / CHECKPOINT).exists():
                return True
            return _record_in(path)["config"].get("dataset_dir") == self.config.get("dataset_dir")

        name = self.bundle_root.resolve().name
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(filter(is_usable, (Path("runs", name) for name in names)))

    def _refuse_obstacle(self) -> None:
        if obstacle := self._obstacle(self.path):
            raise InputError(f"{self.path} {obstacle}")
        if (
            (start := self.config.get("init_from"))
            and start not in TASKS
            and Path(start).resolve() == self.path.resolve()
        ):
            raise InputError(
                f"{self.path} is the model in --init_from, which would be lost. Choose another --output_dir."
            )
        for option in ("dataset_dir", "prior", "weights"):
            given = Path(self.config.get(option) or ".").resolve()
            if given.exists() and any(given.is_relative_to(self.path.resolve() / name) for name in _WRITTEN):
                raise InputError(f"--{option} {given} would be erased with the run in {self.path}. Copy it elsewhere.")

    def _obstacle(self, path: Path) -> str | None:
        if path.resolve() == self.bundle_root.resolve():
            return "is the bundle that is being trained. Choose another --output_dir."
        record = _record_in(path)
        if not {"format_version", "config"} <= record.keys():  # a shipped or recalibrated bundle has no config there
            taken = [name for name in (RECORD, *_WRITTEN) if (path / name).exists()]
            return f"is not a run, but holds {', '.join(taken)}. Choose another --output_dir." if taken else None
        if self.overwrite:
            return None
        is_interrupted = (path / CHECKPOINT).exists()
        if (path / METRICS).exists() or ((path / MODEL).exists() and not is_interrupted):
            return f"holds a finished run. {_REMEDY}"
        if is_interrupted and (changed := self._changed_settings(record)):
            return f"holds an interrupted run, which resumes only with its own settings: {changed}. {_REMEDY}"
        return None

    def _changed_settings(self, record: dict[str, Any]) -> str:
        earlier = record["config"]
        names = sorted((earlier.keys() | self.config.keys()) - LOCAL_SETTINGS.keys())
        changed = [name for name in names if earlier.get(name) != self.config.get(name)]
        return "; ".join(f"{name} was {earlier.get(name)!r:.60}" for name in changed)
