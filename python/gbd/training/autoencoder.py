"""The feature autoencoder that OD flags nodes with, and that DPGBA picks its ordinary nodes with."""

from itertools import pairwise

import torch
from torch import Tensor

from gbd import memo
from gbd.archive import State, digest
from gbd.engine import Adam, Block, FeatureRows, affine, linear, rectified, reusing_memory

_CHUNK = 4096  # rows in a pass; each step still sums the gradient of all rows
_WIDEST = 1536  # keeps the size linear in the number of features
_RATE = 0.001


def fit_autoencoder(x: Tensor, epochs: int, seed: int) -> State:
    """Fit d → 2d/3 → d/3 → 2d/3 → d to the rows of `x`, by full-batch Adam on the mean squared error."""
    if not memo.is_active():
        return _fit(x, epochs, seed)
    key = {"x": digest({"x": x}), "epochs": epochs, "seed": seed, "device": x.device.type}
    return memo.remember("autoencoder", key, lambda: _fit(x, epochs, seed))


@torch.no_grad()
def reconstruction_errors(network: State, x: Tensor) -> Tensor:
    """The mean squared error of each row."""
    layers = [tensor.to(x.device) for _, tensor in sorted(network["layers"].items())]
    errors = []
    for block, rows in _chunks(x):
        output = _output(layers, block)
        misses = (output.sigmoid_() if network["bounded"] else output).sub_(rows.to_dense())
        errors.append(torch.linalg.vector_norm(misses, dim=1).square_() / x.shape[1])
    return torch.cat(errors)


@reusing_memory()
def _fit(x: Tensor, epochs: int, seed: int) -> State:
    count, features = x.shape
    outer, inner = (max(1, thirds * min(features, _WIDEST) // 3) for thirds in (2, 1))
    generator = torch.Generator().manual_seed(seed)
    shapes = pairwise([features, outer, inner, outer, features])
    layers = [part.to(x.device).requires_grad_() for shape in shapes for part in linear(*shape, generator)]
    optimiser, chunks = Adam(layers, _RATE), _chunks(x)
    # A sigmoid suits only features within [0, 1]. A few rows outside it, as triggers are, change nothing.
    within = sum(int(((rows.to_dense() - 0.5).abs_().amax(1) <= 0.5).sum()) for _, rows in chunks)
    bounded = 2 * within > count

    for _ in range(epochs):
        optimiser.zero_grad()
        for block, rows in chunks:
            output = _output(layers, block)
            result = output.detach()
            gradient = (result.sigmoid_() if bounded else result) - rows.to_dense()
            output.backward(torch.ops.aten.sigmoid_backward(gradient, result) if bounded else gradient)
        for part in layers:
            assert part.grad is not None
            part.grad *= 2 / (count * features)
        optimiser.step()
    return {"layers": {str(index): part.detach() for index, part in enumerate(layers)}, "bounded": bounded}


def _chunks(x: Tensor) -> list[tuple[Block, Tensor]]:
    """Each chunk as the first layer's input, and as rows of `x`."""
    features, chunks = FeatureRows(x), []
    for start in range(0, len(x), _CHUNK):
        stop = min(start + _CHUNK, len(x))
        rows = x.narrow_copy(0, start, stop - start) if x.is_sparse else x[start:stop]
        chunks.append((features[torch.arange(start, stop)], rows))
    return chunks


def _output(layers: list[Tensor], block: Block) -> Tensor:
    hidden = rectified(block, *layers[:2])
    for at in (2, 4):
        hidden = rectified(hidden.values, hidden.of(layers[at]), layers[at + 1])
    return affine(hidden.values, hidden.of(layers[6]), layers[7])
