"""The lock that keeps two processes from writing to one output folder."""

from pathlib import Path

from filelock import FileLock, Timeout

from cbm_components.errors import InputError


class FolderLock:
    """Released by `release`, or by the end of the process.

    Args:
        folder: Made, if need be, by `acquire`.
        holder: What writes there, as a refusal names it.
        option: The setting that chooses another folder.
    """

    def __init__(self, folder: Path, *, holder: str, option: str) -> None:
        self.path = folder / ".lock"
        self.holder = holder
        self.option = option
        self._lock = FileLock(self.path, timeout=0)

    def acquire(self) -> None:
        folder = self.path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout as error:
            remedy = f"Wait, or choose another {self.option}."
            raise InputError(f"Another {self.holder} is writing to {folder}. {remedy}") from error
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another {self.option}.") from error

    def release(self) -> None:
        self._lock.release()
