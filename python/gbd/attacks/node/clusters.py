"""How typical a node is of its cluster."""

import torch
from torch import Tensor

_CHUNK = 1024  # rows of distances held at a time
_ROUNDS = 100


def distance_to_centre(points: Tensor, clusters: int, seed: int, medoids: bool) -> Tensor:
    """By k-means, or by k-medoids started from it."""
    from sklearn.cluster import KMeans  # a second to import

    clusters = min(clusters, len(points.unique(dim=0))) if len(points) < _CHUNK else clusters
    means = KMeans(clusters, n_init=3, random_state=seed % 2**32).fit(points.double().cpu().numpy())
    centres = torch.from_numpy(means.cluster_centers_).to(points)
    for _ in range(_ROUNDS if medoids else 0):
        owner, before = torch.cdist(points, centres).argmin(1), centres
        centres = torch.stack([_medoid(points[owner == cluster]) for cluster in owner.unique()])
        if centres.equal(before):
            break
    return torch.cdist(points, centres).amin(1)


def _medoid(points: Tensor) -> Tensor:
    return points[torch.cat([torch.cdist(chunk, points).sum(1) for chunk in points.split(_CHUNK)]).argmin()]
