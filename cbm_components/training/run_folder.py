"""A run's output folder: who may write to it, whether it can be resumed, and how it replaces an earlier run."""

import itertools
import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cbm_components import __version__
from cbm_components.bundle.configs import CONFIGS, LOCAL_DEFAULTS, Settings
from cbm_components.bundle.metadata import (
    FORMAT_VERSION,
    MANUAL_PRIOR,
    METADATA,
    METRICS,
    MODEL,
    RECORD,
    RESULTS,
    SCORE_FILES,
    read_versioned,
)
from cbm_components.bundle.migration import has_changed_plumbing, read_config, read_metadata, upgrade_config
from cbm_components.data.task.definition import TASK
from cbm_components.errors import InputError
from cbm_components.files import json_text, move, write_bytes, write_text, writing
from cbm_components.shipped import TASKS

CHECKPOINT = "checkpoint.pt"
CURVES = Path("logs", "events.out.tfevents.cbm")

_LOCK = ".lock"
_REPLACEMENT = ".replacement"
_EARLIER = "replaced"
_EDITED_BY_USERS = (METADATA, MANUAL_PRIOR, TASK, Path("docs", "data_license.txt"))
_TOP_NAMES = (RECORD, *SCORE_FILES, CHECKPOINT, "logs", "models", "configs", "docs", "LICENSE")
_PACKAGES = "torch monai pytorch-ignite timm numpy scipy scikit-learn nibabel pillow pydicom"
_REMEDY = "Choose another --output_dir, or pass --overwrite true to replace it."


def package_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "cbm-components": __version__}
    return own | {name: version(name) for name in _PACKAGES.split()}


def _record_in(folder: Path) -> dict[str, Any]:
    """Read anew each time: until the lock is held, another run may write it."""
    return read_versioned(folder / RECORD) if (folder / RECORD).exists() else {}


def _is_finished(folder: Path) -> bool:
    return (folder / METRICS).exists() or ((folder / MODEL).exists() and not (folder / CHECKPOINT).exists())


def _remove_results(folder: Path) -> None:
    for path in [*(folder / name for name in RESULTS), *folder.glob("logs/events.out.tfevents.*")]:
        path.unlink(missing_ok=True)


def lock_folder(folder: Path, *, holder: str, option: str) -> FileLock:
    """Make the folder and hold its lock. A refusal names the kind of `holder`, and the `option` that picks a folder."""
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another {holder} is writing to {folder}. Wait, or choose another {option}.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another {option}.") from error
    return lock


class RunFolder:
    """Refuses a folder that holds anything that training would destroy. It writes nothing before `claim`.

    Attributes:
        path: `output_dir`, or else `runs/<bundle name>`, numbered if another run has that name.
        work: Where the run writes. Beside a finished run that is a folder of its own, until `finish`.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self.bundle_root, self.overwrite = settings, settings.bundle, settings.local.overwrite
        self.config, output_dir = json.loads(json_text(settings.config)), settings.local.output_dir
        # Read now, so that an incomplete bundle is refused before training and not after.
        self.source_metadata = read_metadata(settings.bundle)
        self.source_configs = {name: read_config(settings.bundle, name) for name in CONFIGS if name != "train.json"}
        self.path = self.work = self._default_path() if output_dir is None else Path(output_dir)
        self._lock: FileLock | None = None
        self._refuse_obstacle()

    def claim(self, inputs: dict[str, Any]) -> None:
        """Take the folder, and start afresh unless it holds a checkpoint with this config and these other `inputs`."""
        self._lock = lock_folder(self.path, holder="run", option="--output_dir")
        self._refuse_obstacle()
        if self.overwrite and (_is_finished(self.path) or (self.path / _REPLACEMENT).exists()):
            self.work = self.path / _REPLACEMENT
        if not self._can_resume(inputs):
            (self.work / CHECKPOINT).unlink(missing_ok=True)
            _remove_results(self.work)
        machine = {"device": self.settings.local.device, "packages": package_versions()}
        record = {"format_version": FORMAT_VERSION, **inputs, **machine, "config": self.config}
        write_text(self.work / RECORD, json_text(record))

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def finish(self, metrics: dict[str, Any]) -> None:
        """Write the metrics, which mark the run as finished, and let it take the place of an earlier one."""
        write_text(self.work / METRICS, json_text(metrics))
        if self.work != self.path:
            self._replace_earlier_run()
        (self.path / CHECKPOINT).unlink(missing_ok=True)
        self.release()
        (self.path / _LOCK).unlink(missing_ok=True)

    def _replace_earlier_run(self) -> None:
        """The checkpoint and the record stay behind to the end, so that a kill halfway can be resumed."""
        names = {path.relative_to(self.work) for path in self.work.rglob("[!.]*") if path.is_file()}
        last = [Path(name) for name in reversed(RESULTS) if Path(name) in names]
        write_bytes(self.path / RECORD, (self.work / RECORD).read_bytes())
        for name in (name for name in _EDITED_BY_USERS if name in names and (self.path / name).exists()):
            if (earlier := (self.path / name).read_bytes()) != (self.work / name).read_bytes():
                write_bytes(self.path / _EARLIER / name.name, earlier)
        _remove_results(self.path)
        for name in [*(names - {*last, Path(CHECKPOINT), Path(RECORD)}), *last]:
            with writing(self.path / name):
                move(self.work / name, self.path / name)
        shutil.rmtree(self.work)

    def _can_resume(self, inputs: dict[str, Any]) -> bool:
        if not (self.work / CHECKPOINT).exists():
            return False
        record = _record_in(self.work)
        if not self.config.get("init_from"):  # then the same data is divided alike, whatever its record lacks
            record = inputs | record
        changed = [name for name in inputs if record.get(name) != inputs[name]]
        if changed and not self.overwrite:
            raise InputError(f"{self.path} holds an interrupted run with another {changed[0]}. {_REMEDY}")
        return not (changed or self._changed_settings(record))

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
        replaced = [(self.path / name).resolve() for name in (".", *RESULTS)]
        for option in ("init_from", "weights"):
            if (start := self.config.get(option)) and start not in TASKS and Path(start).resolve() in replaced:
                raise InputError(
                    f"{start} is the start in --{option}, which would be lost. Choose another --output_dir."
                )

    def _obstacle(self, path: Path) -> str | None:
        if path.resolve() == self.bundle_root.resolve():
            return "is the bundle that is being trained. Choose another --output_dir."
        record = _record_in(path)
        if not {"format_version", "config"} <= record.keys():  # a shipped or recalibrated bundle has no config there
            taken = [name for name in _TOP_NAMES if (path / name).exists()]
            return f"is not a run, but holds {', '.join(taken)}. Choose another --output_dir." if taken else None
        if self.overwrite:
            return None
        if _is_finished(path):
            return f"holds a finished run. {_REMEDY}"
        if (path / CHECKPOINT).exists() and (changed := self._changed_settings(record)):
            return f"holds an interrupted run, which resumes only with its own settings: {changed}. {_REMEDY}"
        return None

    def _changed_settings(self, record: dict[str, Any]) -> str:
        if has_changed_plumbing(record["config"]):
            return "it changed a handler or an engine of an earlier release, and only that release can finish it"
        earlier = upgrade_config(record["config"], "train.json")
        names = sorted((earlier.keys() | self.config.keys()) - LOCAL_DEFAULTS.keys())
        changed = [name for name in names if earlier.get(name) != self.config.get(name)]
        return "; ".join(f"{name} was {earlier.get(name)!r:.60}" for name in changed)
