"""Name a class in a file, and find it again among those already imported: a file never causes an import."""

from typing import TypeVar

from gbd.errors import DataError

T = TypeVar("T")


def class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def subclass_at(path: object, base: type[T], file: object, kind: str) -> type[T]:
    if not isinstance(path, str):
        raise DataError(f"{file} is not a complete {kind}: it names no class")
    classes = {_lasting(class_path(each)): each for each in descendants(base)}
    if (name := _lasting(path)) not in classes:
        raise DataError(f"{file} was made by {path}; import that class before loading it")
    return classes[name]


def descendants(base: type[T]) -> list[type[T]]:
    return [each for child in base.__subclasses__() for each in (child, *descendants(child))]


def _lasting(path: str) -> str:
    """gbd's own classes go by name alone, so that they can move between releases."""
    return f"gbd:{path.partition(':')[2]}" if path.startswith("gbd.") else path
