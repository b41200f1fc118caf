"""Name a class in a file, and find it again among those already imported: a file never causes an import."""

from typing import TypeVar

T = TypeVar("T")


def class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def subclasses_by_path(base: type[T]) -> dict[str, type[T]]:
    found: dict[str, type[T]] = {}
    for child in base.__subclasses__():
        found |= {class_path(child): child, **subclasses_by_path(child)}
    return found
