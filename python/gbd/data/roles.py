"""What each column of a user's files was taken for."""

from typing import Literal, NamedTuple

Role = Literal[
    "id", "label", "split", "graph", "edge end", "molecule", "feature", "category", "attribute", "ignored"
]


class ColumnRole(NamedTuple):
    """A column of a table, an array of an .npz, or an attribute in a GraphML or GEXF file."""

    file: str
    name: str
    role: Role
    """Models and the audit see a feature, and a category as one-hot features. They see no attribute."""
    detail: str = ""
    """Why it has that role, or what it holds."""

    @property
    def is_unseen(self) -> bool:
        """Whether it holds values that neither a model nor the audit looks at."""
        return self.role in ("attribute", "ignored")
