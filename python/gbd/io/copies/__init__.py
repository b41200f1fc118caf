"""A cleaned copy of the user's own files: cell for cell, less the changes.

A container holds float32 values and merged, undirected edges, so the copy is never written from one.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from gbd.archive import save_state
from gbd.archive.arrays import ARRAY_FLOOR_BYTES, open_zip, read_arrays
from gbd.archive.state import pack_state
from gbd.data.categories import category_of
from gbd.data.cleaning import Cleaning
from gbd.data.graphs import Graphs
from gbd.errors import DataError
from gbd.io.copies import network_copy, npz_copy, table_copy, tu_copy
from gbd.io.formats import amazon, extras, network, npz, tu
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions, options_of
from gbd.io.reading import opened, read, read_plain, reader_of
from gbd.io.saving import format_for, save
from gbd.io.tables import files, graphs, parquet
from gbd.io.target import check_target, replacing, write_file

_COPIERS = {"csv": table_copy, "parquet": table_copy, "tu": tu_copy}
_ALONE = {
    **dict.fromkeys(files.SUFFIXES, table_copy.edited_alone),
    **dict.fromkeys(network.SUFFIXES, network_copy.edited),
}
"""For a data set in a single file other than an .npz, by its suffix, which is then its format."""


def keeps_format(data: Graphs, path: Path, format: str | None) -> bool:
    """Whether a copy is of the data's own files: unless `format` or an .npz `path` asks for another."""
    own = None
    if data.origin:
        with opened(Path(data.origin), options_of(data)) as source:
            own = _format_of(source, options_of(data))
    if own == path.suffix.lower() and not format:
        return True
    network.check_suffix(path)
    asked = format_for(data, path, format)
    return own is not None and (own == asked or not (format or asked == "npz"))


def write_cleaned(cleaning: Cleaning, path: Path, format: str | None = None) -> list[str]:
    """The data must be as it was read, and on the CPU. Returns notes."""
    data = cleaning.data
    if not keeps_format(data, path, format):
        save(cleaning.applied(), path, format)
        return [
            "It is a conversion, and so holds the data as gbd reads it: undirected, and with float32 values."
        ]
    check_target(data, path)
    with opened(Path(data.origin), options_of(data)) as source:
        if path.suffix.lower() in _ALONE:
            with tempfile.TemporaryDirectory(prefix="gbd-") as scratch:
                _copy_file(cleaning, source, copy := Path(scratch) / source.name)
                write_file(path, copy.read_bytes())
            return []
        with replacing(path) as new:
            if source.is_dir():
                return _copy_folder(cleaning, source, new)
            _copy_file(cleaning, source, new / source.name if new.is_dir() else new)
            return []


def _format_of(source: Path, options: ReadOptions) -> str | None:
    """None for the publishers' own layouts, which have no way to say that a label was removed."""
    if source.is_dir():
        if (reader := reader_of(folder := Folder(source), options)) is not graphs.read:
            return "tu" if reader is tu.read else None
        suffixes = {file.suffix.lower() for file in files.find_files(folder, options).all()}
        return "csv" if suffixes.isdisjoint(parquet.SUFFIXES) else "parquet"
    if source.suffix.lower() in _ALONE:
        return source.suffix.lower()
    with open_zip(source, ARRAY_FLOOR_BYTES) as archive:
        return None if f"{amazon.MARK}.npy" in archive.namelist() else "npz"


def _copy_file(cleaning: Cleaning, source: Path, new: Path) -> None:
    if not cleaning.changes_anything:
        shutil.copyfile(source, new)
    elif edited := _ALONE.get(source.suffix.lower()):
        new.write_bytes(edited(cleaning, source))
        _finish(cleaning, new, has_extras=False)
    else:
        _finish(cleaning, new, has_extras=npz_copy.write(cleaning, source, new))


def _copy_folder(cleaning: Cleaning, source: Path, new: Path) -> list[str]:
    folder, options = Folder(source), options_of(cleaning.data)
    copier = _COPIERS[str(_format_of(source, options))]
    copied = [folder.file(name) for name in (*copier.names(folder, options), extras.FILE) if name in folder]
    for file in copied:
        shutil.copyfile(file, new / file.name)
    if cleaning.changes_anything:
        for file, content in copier.edited(cleaning, folder).items():
            (new / file.name).write_bytes(content)
        _finish(cleaning, new, has_extras=extras.FILE in folder)
    others = [entry.name for entry in (*folder.ending(""), *folder.folders()) if entry not in copied]
    return [f"It leaves out what gbd does not read: {', '.join(others)}."] if others else []


def _finish(cleaning: Cleaning, new: Path, has_extras: bool) -> None:
    """Check the copy by reading it, and bring the extras of data that gbd saved up to date."""
    cleaned, options = cleaning.applied(), options_of(cleaning.data)
    if has_extras and new.is_file():  # the extras, by which the reader knows gbd's own file, are yet to come
        plain = npz.read(new, read_arrays(new), options, is_own=True)
    else:
        plain, _ = read_plain(new, options)
    if not _agree(plain, cleaned, overwrites=cleaning.x is not cleaning.data.x):
        raise DataError(
            f"{cleaned.origin}: its cleaned copy would not read as it should; has it just changed?"
        )
    if not has_extras:
        return
    if (stored := read(Path(cleaned.origin), options)).feature_source != cleaned.feature_source:
        cleaned = replace(cleaning, data=stored, x=stored.x).applied()  # --features was for the audit alone
    rest = extras.difference(cleaned, plain)
    if new.is_dir():
        save_state(new / extras.FILE, rest, extras.KIND)
    else:
        npz_copy.append(new, pack_state(rest, extras.KIND))


def _agree(plain: Graphs, cleaned: Graphs, overwrites: bool) -> bool:
    if not _same_edges_and_labels(plain, cleaned):
        return False
    # A new value shifts its column's median, and so the cells that are filled with it.
    fills_move = cleaned.read_options.get("missing") == "median"
    if not overwrites or fills_move or len(plain) != len(cleaned):
        return True
    if not plain.feature_source == cleaned.feature_source == "given":
        return True
    return not (_numbers(plain) - _numbers(cleaned)).coalesce().values().any()


def _same_edges_and_labels(plain: Graphs, cleaned: Graphs) -> bool:
    if any(column.role == "molecule" for column in plain.columns):  # a new SMILES may reorder the atoms
        return (len(plain), plain.num_nodes, plain.num_edges) == (
            len(cleaned),
            cleaned.num_nodes,
            cleaned.num_edges,
        )
    if len(plain) == len(cleaned):
        return plain.edge_index.equal(cleaned.edge_index) and (plain.y < 0).equal(cleaned.y < 0)
    # A node that only edges name is gone with its last edge.
    place_of = {name: place for place, name in enumerate(cleaned.ids or ())}
    places = torch.tensor([place_of.get(name, -1) for name in plain.ids or ()])
    return len(places) == plain.num_nodes and places[plain.edge_index].equal(cleaned.edge_index)


def _numbers(data: Graphs) -> Tensor:
    """The features but the categories, of which a copy may have lost a value, and so a column."""
    names = data.feature_names or ("",) * data.num_features
    columns = [at for at, name in enumerate(names) if category_of(name) is None]
    return data.x.index_select(1, torch.tensor(columns, dtype=torch.int64)).to_sparse()
