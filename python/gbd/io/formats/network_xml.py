"""The XML of a GraphML or GEXF file, for what networkx does not tell, and for editing it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from gbd.errors import DataError

_MAX_DEPTH = 100


def _local(element: Element) -> str:
    """A comment's tag is no text."""
    return element.tag.rpartition(":")[2] if isinstance(element.tag, str) else ""


def children(parent: Element, tag: str) -> list[Element]:
    return [child for child in parent if _local(child) == tag]


def _parse(path: Path) -> Element:
    """Prefixes stay a part of each name, so that the tree is written back as it was."""

    def refuse_entity(name: str, *_: object) -> None:
        raise DataError(f"it declares the XML entity {name!r}; entities can fill the memory, and are refused")

    builder, parser = TreeBuilder(insert_comments=True), expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, builder.comment
    try:
        parser.Parse(path.read_bytes(), True)
    except DataError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise DataError(f"it is no well-formed XML, or is cut off: {error}") from None
    return builder.close()


def _check_depth(root: Element) -> None:
    level = [root]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise DataError(f"its elements are nested more than {_MAX_DEPTH} deep")


class Document:
    def __init__(self, path: Path) -> None:
        self.root = _parse(path)
        kind = path.suffix.lower().removeprefix(".")
        if _local(self.root) != kind:
            raise DataError(f"it starts with <{_local(self.root)}>, where a .{kind} file has <{kind}>")
        if (graphs := len(children(self.root, "graph"))) != 1:
            raise DataError(f"it holds {graphs} graphs; gbd reads a file with one graph")
        _check_depth(self.root)
        self.is_gexf = kind == "gexf"
        self.nodes, self.edges = list(self._all("node")), list(self._all("edge"))
        self.declared: dict[str, list[Element]] = defaultdict(list)
        """The declarations of each node attribute. networkx writes one for each type that its values have."""
        for declaration in self._node_declarations():
            self.declared[declaration.get("title" if self.is_gexf else "attr.name", "")].append(declaration)
        self.type_field = "type" if self.is_gexf else "attr.type"
        self._reference = "for" if self.is_gexf else "key"

    def _all(self, tag: str) -> Iterator[Element]:
        return (element for element in self.root.iter() if _local(element) == tag)

    def _node_declarations(self) -> list[Element]:
        if not self.is_gexf:
            return [key for key in children(self.root, "key") if key.get("for", "all") in ("node", "all")]
        groups = (group for group in self._all("attributes") if group.get("class") == "node")
        return [each for group in groups for each in children(group, "attribute")]

    def holder(self, node: Element) -> Element:
        """The element whose children are the node's values."""
        if not self.is_gexf:
            return node
        return (children(node, "attvalues") or [SubElement(node, _sibling_tag(node, "attvalues"))])[0]

    def cell(self, node: Element, declaration: Element) -> Element | None:
        """The element with the node's value of that attribute."""
        holders = children(node, "attvalues") if self.is_gexf else [node]
        cells = (cell for holder in holders for cell in holder)
        return next((cell for cell in cells if cell.get(self._reference) == declaration.get("id")), None)

    def text(self, cell: Element) -> str:
        return (cell.get("value") if self.is_gexf else cell.text) or ""

    def write(self, node: Element, declaration: Element, text: str) -> None:
        if (cell := self.cell(node, declaration)) is None:
            tag = _sibling_tag(node, "attvalue" if self.is_gexf else "data")
            cell = SubElement(self.holder(node), tag, {self._reference: declaration.get("id", "")})
        if self.is_gexf:
            cell.set("value", text)
        else:
            cell.text = text


def _sibling_tag(element: Element, name: str) -> str:
    """With the prefix that the element has."""
    return element.tag.removesuffix(_local(element)) + name
