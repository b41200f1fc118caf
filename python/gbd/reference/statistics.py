"""Scores for nodes and edges, in float64."""

import math
from fractions import Fraction

import numpy as np


def row_std(x: np.ndarray) -> np.ndarray:
    """The standard deviation of each row, dividing by its length."""
    return x.astype(np.float64).std(axis=1)


def edge_distance(z: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    """The Euclidean distance between the ends of each edge."""
    a, b = z.astype(np.float64)[edge_index]
    return np.linalg.norm(a - b, axis=1)


def edge_cosine(x: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    """The cosine between the ends of each edge, or 0 if either is all zeros."""
    a, b = x.astype(np.float64)[edge_index]
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return (a * b).sum(axis=1) / np.where(norms == 0, 1, norms)


def entropy(logits: np.ndarray) -> np.ndarray:
    """The entropy of each row's softmax, in nats."""
    gaps = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    log_p = gaps - np.logaddexp.reduce(gaps, axis=1, keepdims=True)
    return -(np.exp(log_p) * np.where(np.isneginf(log_p), 0, log_p)).sum(axis=1)


def top_cutoff(scores: np.ndarray, fraction: float, largest: bool = True) -> float:
    """The most extreme score outside the top `fraction`."""
    if not largest:
        return -top_cutoff(-scores, fraction)
    if len(scores) == 0:
        return math.inf
    quota = math.floor(Fraction(fraction).limit_denominator(10**9) * len(scores))
    return float(np.sort(scores)[::-1][quota]) if quota < len(scores) else -math.inf
