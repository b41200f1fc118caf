"""The place that a data set is written to: a folder, a .zip or an .npz, replaced whole or not at all."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbd.archive import PathLike, ledger
from gbd.data.graphs import Graphs
from gbd.errors import DataError


def resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def lies_in(path: Path, place: Path) -> bool:
    """Also where a link, or a file system that ignores case, gives one place two names."""
    if not place.exists():
        return path.is_relative_to(place)
    return any(each.exists() and each.samefile(place) for each in (path, *path.parents))


def check_target(data: Graphs, path: Path) -> None:
    with _writing(path):
        origin = Path(data.origin) if data.origin else None
        if origin and origin.exists() and (lies_in(path, origin) or lies_in(origin, path)):
            raise DataError(
                f"{path}: the data was read from {origin}, and gbd never writes over its input or into it"
            )
        ledger.check_replaceable(path)


def write_file(path: Path, content: bytes) -> None:
    """For a file that cannot hold a ledger, and so is entered in that of its folder."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        ledger.write_files(path.parent, {path.name: content})


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write for an .npz, and else a folder to fill. It takes the place of `path`."""
    suffix = path.suffix.lower()
    name = re.sub(r"^[.]+", "", path.stem if suffix == ".zip" else path.name) or "data"
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, so that the last step is a rename.
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=path.parent) as scratch:
            new = Path(scratch) / "new" / name
            (new.parent if suffix == ".npz" else new).mkdir(parents=True)
            yield new
            if suffix == ".zip":
                new = _pack(new, Path(scratch) / "new.zip")
            ledger.seal(new)
            _swap(new, path, Path(scratch) / "old")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


def _pack(folder: Path, path: Path) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for file in sorted(folder.iterdir()):
            packed.write(file, f"{folder.name}/{file.name}")
    return path


def _swap(new: Path, path: Path, aside: Path) -> None:
    """A rename cannot replace a folder with files in it, so the old one steps aside first."""
    if path.is_dir():
        path.rename(aside)
    try:
        new.replace(path)
    except BaseException:
        if aside.exists():
            aside.rename(path)
        raise
