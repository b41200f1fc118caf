"""The audit's filter for nodes. It reads a node's row and its degree, and no label or neighbour."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from gbd.archive import State
from gbd.auditing.node.evidence import Finding
from gbd.auditing.node.measurements import Measurements
from gbd.auditing.node.rows import MEASURES, NORM, SIZES, Array, Norms, mean_row
from gbd.errors import DataError

# Shares of the ordinary rows that may be caught: by all fences together, by a cut-off that has moved out
# because the data has a long tail of its own, and by the signature of triggers that nothing else catches.
_FENCED, _TAIL, _LOOKALIKES = 0.003, 0.0002, 0.007
# And by that signature among nodes with as few edges as its triggers, which lose little by it.
_LEAVES = 0.03
_RIVALS = 0.05
# How far a profile reaches beyond its triggers at least, as a share of the way from the median to the fence.
_LEAST_MARGIN = 0.1


class Verdicts(NamedTuple):
    scores: Array
    """Above 1, a row is caught, and one or two of the masks mark it."""
    cut: Array
    overwritten: Array


class Signature(NamedTuple):
    weights: Array
    offset: float
    leeway: float
    leaf_degree: int
    suffices: bool
    """Whether it catches all of the triggers, and next to no ordinary row."""


class RowFilter(NamedTuple):
    norms: Norms
    cutoffs: Array
    """For each measure of foreignness."""
    signatures: Array
    """[features + 2, signatures]: the weights of a unit row and of its traits."""
    offsets: Array
    """A row matches a signature if their product, less this, is above 1."""
    leeways: Array
    """What is added for a node that has edges, but no more than `leaf_degrees`."""
    leaf_degrees: Array
    overwrites: Array
    """Whether each signature is that of a host's own row."""
    columns: Array
    """The columns that triggers are known to overwrite."""
    profiles: Array
    """[signatures, 2, measures]: the least and the most foreignness of triggers that have no direction in
    common, and so are known by their measures. For other triggers the range is empty."""

    @classmethod
    def fitted(cls, measured: Measurements, findings: list[Finding], planted: Array) -> "RowFilter":
        """`planted` marks the rows that the findings account for."""
        ordinary = ~planted & (measured.degree > 0)
        ordinary = ordinary if ordinary.any() else ~planted
        cutoffs = _cutoffs(measured.foreignness[:, ordinary])
        for finding in findings:
            if finding.measure is not None:
                cutoffs[finding.measure] = min(cutoffs[finding.measure], max(1, 0.8 * finding.weakest))
        signatures = [_signature(measured, finding, ordinary) for finding in findings]
        profiles = [_profile(measured, *pair) for pair in zip(findings, signatures, strict=True)]
        overwrites = np.array([finding.overwrites for finding in findings], bool)
        hosts = [finding.rows for finding in findings if finding.overwrites]
        return cls(
            measured.norms,
            cutoffs,
            np.array([each.weights for each in signatures], np.float32).reshape(-1, len(measured.mean) + 2).T,
            np.array([each.offset for each in signatures], np.float32),
            np.array([each.leeway for each in signatures], np.float32),
            np.array([each.leaf_degree for each in signatures], np.float32),
            overwrites,
            np.unique(np.concatenate([np.empty(0, int), *(measured.shared_columns(each) for each in hosts)])),
            np.array(profiles, np.float32).reshape(-1, 2, len(cutoffs)),
        )

    def suspicion(self, rows: csr_array, degree: Array) -> Array:
        """Above 1, a row is foreign or matches a signature."""
        return np.maximum(self._foreignness(rows), self._matches(rows, degree).max(1, initial=0))

    def judge(self, rows: csr_array, degree: Array) -> Verdicts:
        """Only a row like a trigger is caught. A merely foreign one may be the rare case that matters."""
        profiled = self.profiles[:, 0, 0] <= self.profiles[:, 1, 0]
        matches = self._replace(leeways=self.leeways * ~profiled)._matches(rows, degree)
        for finding in np.flatnonzero(profiled):
            measures, (least, most) = self.norms.foreignness(rows).T, self.profiles[finding]
            shapes = self._no_larger_than(measures, least, most)
            fits = ((least <= shapes) & (shapes <= most)).all(1)
            matches[fits, finding] = np.maximum(
                matches[fits, finding], (measures[fits] / self.cutoffs).max(1)
            )
        matched: Array = matches > 1
        cut, overwritten = (np.any(matched[:, kind], axis=1) for kind in (~self.overwrites, self.overwrites))
        return Verdicts(matches.max(1, initial=0), cut, overwritten)

    def to_state(self) -> State:
        arrays = {**self._asdict(), **self.norms._asdict()}
        return {name: torch.tensor(array) for name, array in arrays.items() if name != "norms"}

    @classmethod
    def from_state(cls, state: State) -> "RowFilter":
        norms = Norms(*(state[name].cpu().numpy() for name in Norms._fields))
        loaded = cls(norms, *(state[name].cpu().numpy() for name in cls._fields[1:]))
        for name, shape in _shapes(len(norms.centre), len(loaded.offsets), len(loaded.columns)).items():
            if state[name].shape != shape:
                raise DataError(
                    f"the filter's {name} has the shape {list(state[name].shape)}, not {list(shape)}"
                )
        return loaded

    def _no_larger_than(self, measures: Array, least: Array, most: Array) -> Array:
        """The measures of the rows, scaled down to the triggers' size: a stronger trigger is still one."""
        if np.isinf(most).any():
            return measures
        excess = np.maximum(measures[:, NORM] - (least + most)[NORM] / 2, 0) * self.norms.reach[NORM]
        return measures - excess[:, None] * np.isin(np.arange(len(MEASURES)), SIZES) / self.norms.reach

    def _matches(self, rows: csr_array, degree: Array) -> Array:
        """[rows, signatures]"""
        if not len(self.offsets):
            return np.empty((rows.shape[0], 0))
        matches = self.norms.unit_rows(rows) @ self.signatures[:-2] - self.offsets
        matches += self.norms.traits(rows) @ self.signatures[-2:]
        matches += self.leeways * ((degree[:, None] > 0) & (degree[:, None] <= self.leaf_degrees))
        return matches

    def _foreignness(self, rows: csr_array) -> Array:
        return (self.norms.foreignness(rows) / self.cutoffs[:, None]).max(0)


def _shapes(features: int, signatures: int, columns: int) -> dict[str, tuple[int, ...]]:
    return {
        **dict.fromkeys(["centre", "scale", "weight", "rarity"], (features,)),
        **dict.fromkeys(["middle", "reach", "cutoffs"], (len(MEASURES),)),
        **dict.fromkeys(["offsets", "leeways", "leaf_degrees", "overwrites"], (signatures,)),
        "signatures": (features + 2, signatures),
        "profiles": (signatures, 2, len(MEASURES)),
        "columns": (columns,),
    }


def _cutoffs(foreignness: Array) -> Array:
    """The fence, for as many measures as can have it. For the others, the end of the data's own tail."""
    beyond, cutoffs = foreignness > 1, np.ones(len(foreignness))
    caught = np.zeros(beyond.shape[1], bool)
    for measure in beyond.sum(1).argsort(kind="stable"):
        if (caught | beyond[measure]).sum() <= _FENCED * len(caught):
            caught |= beyond[measure]
        else:
            cutoffs[measure] = max(1, _above(foreignness[measure], _TAIL))
    return cutoffs


def _profile(measured: Measurements, finding: Finding, signature: Signature) -> Array:
    if finding.measure is None or signature.suffices:
        return np.array([[np.inf], [-np.inf]]).repeat(len(measured.foreignness), 1)
    measures = measured.foreignness[:, finding.rows]
    margin = np.maximum(np.ptp(measures, axis=1), _LEAST_MARGIN)
    return np.stack([measures.min(1) - margin, measures.max(1) + margin])


def _signature(measured: Measurements, finding: Finding, ordinary: Array) -> Signature:
    """What tells the triggers from the nearest ordinary rows.

    There are too few triggers to fit a weight for each feature, so it mixes two directions and the traits.
    """
    rows = measured.unit[finding.rows]
    count, mean = rows.shape[0], mean_row(rows)
    basis = np.column_stack(
        [mean - measured.mean, measured.class_and_rarity_directions(finding.target)[:, 0]]
    )
    places = np.column_stack([measured.unit @ basis, measured.traits])
    triggers, others = places[finding.rows], places[ordinary]
    triggers[:, 0] -= (1 - rows @ mean) / max(count - 1, 1)  # as if each were new
    mix = _discriminant(triggers, others, others)
    scores = others @ mix
    rivals = others[scores >= np.quantile(scores, 1 - _RIVALS)]
    if np.quantile(triggers @ mix, 0.25) > np.median(rivals @ mix):  # or it would point back at the bulk
        mix = _discriminant(triggers, rivals, others)
        scores = others @ mix

    # The cut-off lies halfway to the triggers, unless they scatter further than that.
    floor, fresh = _above(scores, _LOOKALIKES if finding.measure is None else _TAIL), triggers @ mix
    low, middle = np.quantile(fresh, [0.16, 0.5])  # one deviation apart, if normal
    wanted = min((floor + middle) / 2, middle - 3.5 * (middle - low))
    cutoff = max(floor, wanted)
    unit = max(cutoff - np.median(scores), 1e-3)

    degree = 0 if finding.overwrites else int(np.quantile(measured.degree[finding.rows], 0.9, method="lower"))
    among_leaves = np.where(measured.degree[ordinary] <= degree, scores, np.median(scores))
    leeway = max(0, cutoff - max(wanted, _above(among_leaves, _LEAVES)))
    weights = np.concatenate([basis @ mix[:2], mix[2:]]) / unit
    return Signature(
        weights, cutoff / unit - 1, leeway / unit, degree, floor <= wanted and cutoff < fresh.min()
    )


def _discriminant(triggers: Array, rivals: Array, others: Array) -> Array:
    spread = np.cov(rivals.T, bias=True) + np.cov(triggers.T, bias=True) + np.diag(others.var(0) / 10 + 1e-9)
    return np.linalg.solve(spread, triggers.mean(0) - rivals.mean(0))


def _above(values: Array, share: float) -> float:
    """A cut-off that at most this share passes, also after rounding."""
    value = float(np.quantile(values, 1 - share, method="higher"))
    return value + 1e-4 * abs(value)


def with_profiles(state: State, are_foreign: list[bool]) -> State:
    """A filter of format version 1 has none. Where its signature needed leeway, any foreign row fits."""
    unbounded = torch.tensor([[-torch.inf], [torch.inf]]).expand(2, len(state["cutoffs"]))
    profiled = torch.tensor(are_foreign, dtype=torch.bool) & (state["leeways"] > 0)
    return {**state, "profiles": torch.where(profiled[:, None, None], unbounded, -unbounded)}
