"""The results that a study's runs share, in its folder."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from gbd.archive import State, load_state, save_state
from gbd.errors import DataError


class DiskStore:
    """Shared results, one file each. The system frees the lock of a process that dies while computing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def fetch(self, name: str, compute: Callable[[], State]) -> State:
        if (state := self._load(name)) is not None:
            return state
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / f"{name}.lock"):
            if (state := self._load(name)) is None:
                state = compute()
                save_state(self.file(name), state, "shared")
        return state

    def file(self, name: str) -> Path:
        return self.path / f"{name}.gbd"

    def files(self) -> list[Path]:
        return [file for file in self.path.glob("[!.]*.gbd") if self._load(file.stem) is not None]

    def _load(self, name: str) -> State | None:
        try:
            return load_state(self.file(name), "shared") if self.file(name).exists() else None
        except DataError:  # damaged, so computed again
            return None
