"""Which attacks and defenses exist, and their settings, found without importing them.

The source files are read as syntax trees, so the command line answers without loading torch. A class with
`name = "..."` in any file under attacks/ or defenses/ is registered by being there.
"""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gbd.errors import SettingError

Kind = Literal["attack", "defense"]
_FOLDERS = {"attack": "attacks", "defense": "defenses"}
_PLACEHOLDERS = {
    **dict.fromkeys(["int", "Count"], "N"),
    **dict.fromkeys(["float", "Amount", "Number"], "NUMBER"),
    **dict.fromkeys(["bool", "Switch"], "{true,false}"),
    "str": "TEXT",
}


class Setting(NamedTuple):
    value: str  # what stands for its value in the help
    help: str


class Entry(NamedTuple):
    name: str
    path: str  # module:Class
    task: str
    summary: str
    settings: dict[str, Setting]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest valid choice, or else all of them."""
    lowered = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"; did you mean {lowered[nearest[0]]!r}?"
    return f"; choose from {', '.join(lowered.values())}" if lowered else ""


@cache
def entries(kind: Kind) -> dict[str, Entry]:
    """The built-in methods of a kind, by name."""
    package = Path(__file__).parent
    sources = {file: file.read_text("utf-8") for file in sorted((package / _FOLDERS[kind]).rglob("*.py"))}
    homes = {name: file for file, source in sources.items() for name in re.findall(r"\nclass (\w+)", source)}

    # Parsing is the cost, so it is kept to the files that name a method or hold the base of one.
    @cache
    def classes_in(file: Path) -> dict[str, ast.ClassDef]:
        return {node.name: node for node in ast.parse(sources[file]).body if isinstance(node, ast.ClassDef)}

    def lineage_of(node: ast.ClassDef) -> Iterator[ast.ClassDef]:
        yield node
        for base in map(ast.unparse, node.bases):
            if base in homes:
                yield from lineage_of(classes_in(homes[base])[base])

    found = {}
    naming = [file for file, source in sources.items() if re.search(r"\n    name(: \S+)? = ", source)]
    for home, node in ((file, each) for file in naming for each in classes_in(file).values()):
        if name := _constants(node).get("name"):
            lineage = list(lineage_of(node))
            task = next((_constants(base)["task"] for base in lineage if "task" in _constants(base)), "any")
            settings: dict[str, Setting] = {}
            for base in reversed(lineage):
                for field, setting in _fields(base):
                    inherited = settings.get(field, setting).help
                    settings[field] = setting._replace(help=setting.help or inherited)
            summary = (ast.get_docstring(node) or "").partition("\n")[0]
            if caveat := _constants(node).get("caveat"):
                summary = f"({caveat}) {summary}"
            module = ".".join(home.relative_to(package.parent).with_suffix("").parts).removesuffix(
                ".__init__"
            )
            found[name] = Entry(name, f"{module}:{node.name}", task, summary, settings)
    return dict(sorted(found.items()))


def entry(kind: Kind, name: str) -> Entry:
    known = entries(kind)
    if name.lower() not in known:
        own = f"; name your own as module:Class, such as my_{kind}:My{kind.title()}"
        hint = suggestion(name, known)
        raise SettingError(f"unknown {kind} {name!r}{hint}{'' if 'did you mean' in hint else own}")
    return known[name.lower()]


def find(kind: Kind, name: str) -> Any:
    """The class of a built-in method."""
    module, _, class_name = entry(kind, name).path.partition(":")
    return getattr(import_module(module), class_name)


def _constants(node: ast.ClassDef) -> dict[str, str]:
    """The class variables that are plain strings."""
    found = {}
    for line in node.body:
        match line:
            case ast.Assign([ast.Name(name)], ast.Constant(str(value))):
                found[name] = value
            case ast.AnnAssign(ast.Name(name), annotation, ast.Constant(str(value))):
                if "ClassVar" in ast.unparse(annotation):
                    found[name] = value
    return found


def _fields(node: ast.ClassDef) -> Iterator[tuple[str, Setting]]:
    for line, following in pairwise([*node.body, None]):
        match line:
            case ast.AnnAssign(ast.Name(name), annotation):
                if not name.startswith("_") and "ClassVar" not in ast.unparse(annotation):
                    yield name, Setting(_placeholder(annotation), _help(following))


def _placeholder(annotation: ast.expr) -> str:
    match annotation:
        case ast.Subscript(ast.Name("Literal"), ast.Tuple(choices)):
            return f"{{{','.join(str(ast.literal_eval(choice)) for choice in choices)}}}"
    kinds = (node.id for node in ast.walk(annotation) if isinstance(node, ast.Name))
    return next((_PLACEHOLDERS[kind] for kind in kinds if kind in _PLACEHOLDERS), "NAME")


def _help(following: ast.stmt | None) -> str:
    match following:
        case ast.Expr(ast.Constant(str(text))):
            return " ".join(text.split())
    return ""
