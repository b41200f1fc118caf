"""A cleaning, made in the XML of a GraphML or GEXF file. All other elements stay, in their order."""

from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import numpy as np
import torch

from gbd.data.categories import name_of
from gbd.data.cleaning import Cleaning
from gbd.data.convert.attributes import MASKS
from gbd.errors import DataError
from gbd.io.copies.rows import cut_rows, overwritten
from gbd.io.formats.network_xml import Document, children
from gbd.io.formats.npz_names import usual_name

_TRUTH_VALUES = {"true": "1", "false": "0"}
_WHOLE_TYPES = ("int", "integer", "long", "short", "byte")


def edited(cleaning: Cleaning, source: Path) -> bytes:
    document, data = Document(source), cleaning.data
    element_of = {node.get("id"): node for node in document.nodes}
    if element_of.keys() != set(data.ids):
        raise DataError(f"{source}: it has other nodes than were read; has it just changed?")
    nodes = [element_of[name] for name in data.ids]
    _cut_edges(document, cleaning)
    _unlabel(document, cleaning, [nodes[row] for row in cleaning.unlabelled.nonzero().flatten().tolist()])
    _overwrite(document, cleaning, nodes)
    return tostring(document.root, encoding="utf-8", xml_declaration=True)


def _cut_edges(document: Document, cleaning: Cleaning) -> None:
    row_of = {name: row for row, name in enumerate(cleaning.data.ids)}
    ends = [[row_of[edge.get(end)] for edge in document.edges] for end in ("source", "target")]
    marks = cut_rows(cleaning, torch.tensor(ends, dtype=torch.int64)).tolist()
    cut = {edge for edge, is_cut in zip(document.edges, marks, strict=True) if is_cut}
    for parent in [parent for parent in document.root.iter() if not cut.isdisjoint(parent)]:
        kept = [child for child in parent if child not in cut]
        if "count" in parent.attrib:  # GEXF may say how many edges follow
            parent.set("count", str(len(children(parent, "edge")) - len(parent) + len(kept)))
        parent[:] = kept


def _unlabel(document: Document, cleaning: Cleaning, nodes: list[Element]) -> None:
    for column in cleaning.data.columns:
        for node in nodes if column.role in ("label", "split") else ():
            if column.role == "split" and usual_name(column.name) in MASKS:
                _set_number(document, node, column.name, np.float32(0))
            else:
                _erase(document, node, column.name)


def _overwrite(document: Document, cleaning: Cleaning, nodes: list[Element]) -> None:
    data = cleaning.data
    if data.feature_source != "given":
        return
    names = data.feature_names
    categories = [column.name for column in data.columns if column.role == "category"]
    changed = overwritten(cleaning, len(names))
    for row, column, value in zip(*changed, strict=True):
        if names[column] in document.declared:
            _set_number(document, nodes[row], names[column], value)
            continue
        category = max((each for each in categories if names[column].startswith(name_of(each, ""))), key=len)
        prefix, after = name_of(category, ""), cleaning.x[int(row)].to_dense().tolist()
        strengths = {
            name: after[at] for at, name in enumerate(names) if name.startswith(prefix) and after[at] > 0
        }
        if strengths:
            strongest = max(strengths, key=strengths.__getitem__)
            document.write(
                nodes[row], _declaration(document, nodes[row], category), strongest.removeprefix(prefix)
            )
        else:
            _erase(document, nodes[row], category)


def _declaration(document: Document, node: Element, name: str) -> Element:
    declarations = _declarations(document, name)
    return next((each for each in declarations if document.cell(node, each) is not None), declarations[0])


def _declarations(document: Document, name: str) -> list[Element]:
    if name not in document.declared:
        raise DataError(f"{name!r} is a part of the drawing, which gbd cannot edit; ask for another format")
    return document.declared[name]


def _set_number(document: Document, node: Element, name: str, value: np.floating) -> None:
    declaration = _declaration(document, node, name)
    kind, text = declaration.get(document.type_field), np.format_float_positional(value, trim="-")
    if kind == "boolean" and value in (0, 1):
        text = "true" if value else "false"
    elif kind == "boolean" or (kind in _WHOLE_TYPES and not value.is_integer()):
        _widen(document, declaration)
    document.write(node, declaration, text)


def _widen(document: Document, declaration: Element) -> None:
    _spell_out_default(document, declaration)
    declaration.set(document.type_field, "double")
    for node in document.nodes:
        if (cell := document.cell(node, declaration)) is not None:
            text = document.text(cell)
            document.write(node, declaration, _TRUTH_VALUES.get(text.lower(), text))


def _erase(document: Document, node: Element, name: str) -> None:
    if document.is_gexf and name == "label" and name not in document.declared:
        node.attrib.pop("label", None)
        return
    for declaration in _declarations(document, name):
        _spell_out_default(document, declaration)
        if (cell := document.cell(node, declaration)) is not None:
            document.holder(node).remove(cell)


def _spell_out_default(document: Document, declaration: Element) -> None:
    """So that a node can be without a value."""
    for default in children(declaration, "default"):
        for node in document.nodes:
            if document.cell(node, declaration) is None:
                document.write(node, declaration, default.text or "")
        declaration.remove(default)
