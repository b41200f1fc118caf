"""The data sets and saved attacks that a study starts from, each read once."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from gbd import attacks
from gbd.archive import digest
from gbd.attacks import Backdoor
from gbd.data import Graphs
from gbd.errors import DataError, SettingError
from gbd.experiments.options import LISTS, RECORDED
from gbd.io import load


@dataclass(frozen=True)
class Source:
    """`key` stands for the content, `fingerprint` for that of the clean data, `place` for where it lies."""

    key: str
    fingerprint: str
    name: str
    place: str
    saved: bool = False
    reading: dict[str, str] = field(default_factory=dict, hash=False)
    """The options that its files were read with, as a record has them."""


class Sources:
    """Calling it gives a source's data, or the path of a saved attack: those are too many to hold."""

    def __init__(self) -> None:
        self._content: dict[str, Graphs | Path] = {}
        self._loaded: dict[str, Graphs] = {}

    def __call__(self, source: Source) -> Any:
        return self._content[source.key]

    def dataset(self, given: Any, loading: dict[str, Any]) -> Source:
        if isinstance(given, Graphs):
            if loading:
                raise SettingError(f"{' and '.join(loading)} cannot apply to data that is already loaded")
            data = given.trusted_replace()  # hashed anew, as NumPy can change a tensor behind torch's back
            place = data.fingerprint
        elif isinstance(given, str | PathLike):
            where = Path(given).resolve() if Path(given).exists() else str(given).lower()
            place = " ".join([str(where), *(f"{key}={value!r}" for key, value in loading.items())])
            if place not in self._loaded:
                self._loaded[place] = load(given, **loading)
            data = self._loaded[place]
        else:
            raise SettingError(
                f"dataset must be a name, a path, a GraphSet or a NodeGraph, not a {type(given).__name__}; "
                "convert PyG data with gbd.GraphSet.from_pyg or gbd.NodeGraph.from_pyg"
            )
        key = f"{data.fingerprint} {data.name} {data.published} {','.join(data.integer_fields)}"
        source = Source(key, data.fingerprint, data.name, place, reading=_recorded_options(data))
        self._content[source.key] = data
        return source

    def saved(self, given: Any) -> Iterator[tuple[Source, Backdoor]]:
        """The attack in a file, or each one in a folder."""
        if not isinstance(given, str | PathLike):
            raise SettingError(f"backdoor must be the path of a saved attack, not {given!r}")
        path = Path(given).expanduser().resolve()
        files = sorted(path.glob("[!.]*.gbd")) if path.is_dir() else [path]
        if not files:
            raise DataError(f"{given} holds no saved attack (a file named *.gbd)")
        for file in files:
            backdoor = attacks.load(file)
            with file.open("rb") as stream:
                key = hashlib.file_digest(stream, "sha256").hexdigest()[:32]
            self._content[key] = file
            data = backdoor.clean_data
            # Degree features are capped on each seed's split, and must not tell the seeds of a study apart.
            content = [data.edge_index, data.y, None if data.degree_features else data.x]
            yield Source(key, digest({"data": content}), data.name, str(file), saved=True), backdoor


def _recorded_options(data: Graphs) -> dict[str, str]:
    return {
        RECORDED[key]: ",".join(value) if key in LISTS else value
        for key, value in data.read_options.items()
        if key in RECORDED
    }
