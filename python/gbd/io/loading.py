"""gbd.load: from a name or a path to data."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gbd._utils.global_state import torch_defaults
from gbd.archive import PathLike
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.node_features import FEATURES, with_features
from gbd.data.node_graph import NodeGraph
from gbd.data.synthetic import SYNTHETIC
from gbd.errors import DataError, SettingError
from gbd.io import catalog
from gbd.io.download import cache_folder, download
from gbd.io.options import ReadOptions
from gbd.io.reading import holds_data, read

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
# The folders in which PyG's and OGB's examples keep data sets.
_COLLECTIONS = ("tu", "tudataset", "planetoid", "amazon", "coauthor", "ogb")


@torch_defaults()
def load(source: PathLike, *, features: str | None = None, **options: Any) -> GraphSet | NodeGraph:
    """Read data from a path, or by name from $GBD_DATA, else from the cache, else from its publisher.

    `features` chooses among "labels", "attributes", "both" and "degree". The `options`, such as
    `label_column`, are the fields of `gbd.io.ReadOptions`.
    """
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"source must be a name or a path, not {type(source).__name__}; see from_pyg and the like"
        )
    if features is not None and features not in FEATURES:
        raise SettingError(f"features must be one of {', '.join(FEATURES)}, not {features!r}")
    data = _find_and_read(source, ReadOptions(**options))
    if not data.num_nodes:
        raise DataError(f"{source}: it has no nodes")
    if not data.num_classes:
        data = data.trusted_replace(notes=(*data.notes, "nothing has a label"))
    elif data.num_classes == 1:
        note = f"it has a single class, {data.class_names[0]!r}; training and the audit need at least two"
        data = data.trusted_replace(notes=(*data.notes, note))
    data = data if features is None else with_features(data, features)
    assert isinstance(data, GraphSet | NodeGraph)
    return data


def _find_and_read(source: PathLike, options: ReadOptions) -> Graphs:
    if not (name := os.fspath(source)):
        raise DataError("source is empty: give a name or a path")
    path, key = Path(os.path.expanduser(name)), catalog.spelling_key(name)
    is_name = isinstance(source, str) and _NAME.fullmatch(name)
    # A folder of results may well be called as the data set is.
    if os.path.exists(path) and not (
        is_name and (key in catalog.KNOWN or key in SYNTHETIC) and not holds_data(path)
    ):
        return read(path, options).trusted_replace(origin=str(path.resolve()))
    if not is_name:
        raise DataError(f"{path}: no such file or folder")
    if key in SYNTHETIC:
        options.allow_only("generated data")
        return SYNTHETIC[key]().trusted_replace(name=key)
    path = next(filter(holds_data, _local_copies(key)), None) or _download(name)
    data = read(path, options)
    name = catalog.KNOWN[key].name if key in catalog.KNOWN else path.stem
    return data.trusted_replace(name=name, origin=str(path.resolve()))


def _local_copies(key: str) -> Iterator[Path]:
    roots = [Path(root).expanduser() for root in (os.environ.get("GBD_DATA"), cache_folder()) if root]
    for root in filter(Path.is_dir, roots):
        entries = sorted(root.iterdir())
        collections = [entry for entry in entries if entry.name.lower() in _COLLECTIONS and entry.is_dir()]
        for entry in entries + [
            inner for collection in collections for inner in sorted(collection.iterdir())
        ]:
            if catalog.spelling_key(re.sub(r"\.(zip|npz)$", "", entry.name, flags=re.IGNORECASE)) == key:
                yield entry


def _download(name: str) -> Path:
    catalog.check_supported(name)
    key = catalog.spelling_key(name)
    try:
        return download(catalog.source_of(name))
    except DataError as error:
        if key in catalog.KNOWN:
            raise
        names = {
            **{known: source.name for known, source in catalog.KNOWN.items()},
            **{n: n for n in SYNTHETIC},
        }
        nearest = difflib.get_close_matches(key, names, n=1)
        hint = f"; did you mean {names[nearest[0]]!r}?" if nearest else ""
        cause = f"{name!r} is no file or folder, nor a name that gbd knows; as a TU set: {error}{hint}"
        raise DataError(cause) from None
