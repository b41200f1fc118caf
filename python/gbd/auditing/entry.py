"""gbd.audit."""

from gbd._utils.global_state import torch_defaults
from gbd._utils.printable import printable
from gbd._utils.words import abridged
from gbd.auditing.defense import Audit, audit_for
from gbd.auditing.findings import Findings
from gbd.data import Split
from gbd.data.graphs import check_graphs
from gbd.errors import DataError
from gbd.io.options import option
from gbd.methods.view import Data

_NAMED_COLUMNS = 40


@torch_defaults()
def audit(data: Data, split: Split | None = None, seed: int = 0) -> Findings:
    """Look for a backdoor in `data`, which is left as it is.

    Every label counts as a training label, unless a `split` says which do.
    """
    check_graphs(data)
    _check_labels(data)
    guard = Audit().fit(data, Split(data.y >= 0) if split is None else split, seed)
    detector = audit_for(data)
    suspects = sorted(detector.suspects(guard), key=lambda suspect: (-suspect.score, suspect.index))
    return Findings(
        target=guard.state["target"],
        summary=printable(guard.state["summary"]),
        suspects=suspects,
        scores=detector.scores(guard),
        sketch=detector.sketch(guard),
        guard=guard,
        cleaning=detector.cleaning(guard, suspects),
    )


def _check_labels(data: Data) -> None:
    classes = len(data.y[data.y >= 0].unique())
    need = f"data needs labels of at least two classes to be audited, and {data.name} has"
    if classes == 1:
        raise DataError(f"{need} only one")
    if classes == 0:
        names = [column.name for column in data.columns] or data.feature_names or ()
        listed = f"; the columns are {abridged(list(map(repr, names)), _NAMED_COLUMNS)}" if names else ""
        raise DataError(f"{need} none: name their column with {option('label_column')}{listed}")
