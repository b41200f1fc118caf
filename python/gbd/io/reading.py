"""Reads whatever format lies at a path."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gbd.archive.arrays import open_zip, read_arrays
from gbd.archive.state import HEADER, Stored, load_stored, unpack_state
from gbd.data.graphs import Graphs
from gbd.errors import DataError
from gbd.io.formats import amazon, csv, extras, flickr, network, npz, ogb, planetoid, tu
from gbd.io.formats.folder import Folder, refuse_web_page
from gbd.io.options import ReadOptions
from gbd.io.text.address_space import modest_address_space

Reader = Callable[[Folder, ReadOptions], Graphs]

_MAX_DEPTH = 4
_EXPECTED = (
    "TU or Planetoid files, nodes.csv with edges.csv, a zip of those, or an .npz, .graphml or .gexf file"
)
_HINTS = {
    **dict.fromkeys([".csv", ".txt"], "; give its folder"),
    **dict.fromkeys(
        [".pt", ".pth", ".pkl", ".pickle"],
        "; a pickle could run code, so load it yourself if you trust it, and use from_pyg and gbd.save",
    ),
}


@modest_address_space()
def read(path: Path, options: ReadOptions) -> Graphs:
    """Every error names the file, or else `path`."""
    try:
        with opened(path) as found:
            data, stored = read_plain(found, options)
            restored = data if stored is None else extras.restore(data, stored, found)
            return restored.trusted_replace(read_options=options.given(), columns=data.columns)
    except DataError as error:
        raise DataError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except OSError as error:
        raise DataError(f"{error.filename or path}: {error.strerror or error}") from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):
            raise
        raise DataError(f"{path}: there is not enough memory to load it") from None


def holds_data(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and _locate(path) is not None)


def reader_of(folder: Folder) -> Reader | None:
    if any(name in folder for name in csv.FILES):
        return csv.read
    if tu.names_in(folder):
        return tu.read
    if planetoid.names_in(folder):
        return planetoid.read
    if any(name in folder for name in flickr.FILES):
        return flickr.read
    return ogb.read if ogb.is_in(folder) else None


def _locate(path: Path) -> Path | None:
    """The folder or file with the data: here, in raw/ as PyG has it, or in the only folder or archive."""
    for _ in range(_MAX_DEPTH):
        folder = Folder(path)
        if reader_of(folder):
            return path
        inner = [entry for entry in folder.folders() if entry.name.lower() == "raw"]
        inner = inner or folder.ending(".npz") + folder.ending(".zip") + folder.folders()
        inner = inner or [file for suffix in network.SUFFIXES for file in folder.ending(suffix)]
        if len(inner) != 1:
            return None
        if (path := inner[0]).is_file():
            return path
    return None


@contextmanager
def opened(path: Path, unzip: bool = True) -> Iterator[Path]:
    """Yield the folder or the .npz file that holds the data. That of a zip is unpacked for so long."""
    found = _locate(path) if path.is_dir() else path
    if found is None:
        raise DataError(f"{path}: found no single data set here; expected {_EXPECTED}")
    if found.is_dir() or found.suffix.lower() in (".npz", *network.SUFFIXES):
        yield found
    elif found.suffix.lower() == ".zip" and unzip:
        with _unpacked(found) as folder, opened(folder, unzip=False) as inner:
            yield inner
    else:
        raise DataError(f"{found}: expected {_EXPECTED}{_HINTS.get(found.suffix.lower(), '')}")


def read_plain(found: Path, options: ReadOptions) -> tuple[Graphs, Stored | None]:
    """What the files at an `opened` place hold, and apart from it the extras that gbd saved with them."""
    if found.is_dir() and (reader := reader_of(folder := Folder(found))):
        data = reader(folder, options)
        return data, load_stored(folder.file(extras.FILE), extras.KIND) if extras.FILE in folder else None
    if found.suffix.lower() in network.SUFFIXES:
        return network.read(found, options), None
    refuse_web_page(found)
    arrays = read_arrays(found)
    if amazon.MARK in arrays:
        options.allow_only("Amazon and Coauthor files")
        return amazon.read(found, arrays), None
    data = npz.read(found, arrays, options)
    return data, unpack_state(arrays, extras.KIND, found) if HEADER in arrays else None


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    refuse_web_page(path)
    with tempfile.TemporaryDirectory(prefix="gbd-") as scratch:
        unpacked = (
            Path(scratch) / path.name.lstrip(".").rpartition(".")[0]
            if path.stem.strip(".")
            else Path(scratch)
        )
        unpacked.mkdir(exist_ok=True)
        with open_zip(path) as members:
            members.extractall(unpacked)
        try:
            yield unpacked
        except DataError as error:
            raise DataError(str(error).replace(str(unpacked), str(path))) from None
