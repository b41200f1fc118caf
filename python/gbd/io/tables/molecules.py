"""A table with a column of SMILES, as a set of graphs."""

from pathlib import Path

from torch import Tensor

from gbd.data.columns import take
from gbd.data.graph_set import GraphSet
from gbd.data.molecules import SMILES, Molecules, parse_all
from gbd.data.node_features import EDGE_LABELS, encode_categories, feature_fields
from gbd.data.split import Split
from gbd.data.tensors import offsets_of
from gbd.errors import DataError
from gbd.io.options import ReadOptions, option
from gbd.io.tables import keys
from gbd.io.tables.ids import check_ids
from gbd.io.tables.labels import find_labels, read_labels, read_split
from gbd.io.tables.sheet import Sheet, check_options_were_used, reading_of
from gbd.io.text.grid import shown

_OPTIONS = ("smiles_column", "label_column", "id_column", "split_column", "ignore_columns", "unlabelled")


def open_table(path: Path, options: ReadOptions) -> Sheet:
    return Sheet(path, keys.of_molecules(options), options)


def ids_of(sheet: Sheet) -> tuple[str, ...]:
    """A name for each row: its id, or else its line."""
    if "id" not in sheet:
        return tuple(f"{sheet.table.unit} {place}" for place in sheet.table.places().tolist())
    check_ids(sheet, sheet["id"])
    return tuple(sheet["id"].to_pylist())


def read(sheet: Sheet) -> GraphSet:
    options = sheet.options
    options.allow_only("a table of molecules", *_OPTIONS)
    check_options_were_used([sheet], labelled=[sheet])
    find_labels(sheet)
    split, ids = read_split(sheet), ids_of(sheet)
    molecules = parse_all(sheet[SMILES].to_pylist(), sheet.table.locate)
    kept = _rows_that_parse(sheet, molecules)
    y, class_names = read_labels(sheet, used=molecules.sizes > 0)
    for at in sheet.free_columns():
        sheet.give_role(at, "attribute", "a molecule's features are its atoms")
    further = {sheet.names[at]: at for at, column in sheet.roles.items() if column.role == "attribute"}
    attributes = {
        name: tuple(sheet.text(at).to_pylist())
        for name, at in (further | {SMILES: sheet.keys[SMILES]}).items()
    }
    bonds = encode_categories(molecules.bonds) if molecules.bonds else None
    return GraphSet.from_edges(
        molecules.edge_index,
        offsets_of(molecules.sizes[kept]),
        **feature_fields(molecules.elements, None, "labels"),
        feature_source="labels",
        edge_attr=bonds and bonds.matrix,
        edge_feature_names=bonds and bonds.names,
        edge_attrs={EDGE_LABELS: molecules.bonds} if bonds else {},
        y=y[kept],
        class_names=class_names,
        ids=take(ids, kept),
        split=split and _among(split, molecules.sizes > 0),
        graph_attrs=take(attributes, kept),
        name=sheet.path.stem,
        copy=False,
        **reading_of([sheet]) | {"each_edge_once": True},
    )


def _rows_that_parse(sheet: Sheet, molecules: Molecules) -> Tensor:
    parsed = molecules.sizes > 0
    if not parsed.any():
        column = shown(sheet.names[sheet.keys[SMILES]])
        raise DataError(
            f"{sheet.path}: RDKit reads no molecule in column {column}; see {option('smiles_column')}"
        )
    if not parsed.all():
        places = sheet.table.places()[~parsed.numpy()].tolist()
        listing = f"{sheet.table.unit} {', '.join(map(str, places))}"
        sheet.notes.append(f"left out {len(places):,} rows in which RDKit reads no molecule: {listing}")
    return parsed.nonzero().flatten()


def _among(split: Split, kept: Tensor) -> Split:
    places = offsets_of(kept)
    return Split(*(places[rows] for rows in split.without(~kept).to_state().values()))
