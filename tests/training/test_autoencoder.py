import pytest
import torch

from gbd.data.synthetic import citations
from gbd.training import autoencoder
from gbd.training.autoencoder import fit_autoencoder, reconstruction_errors


@pytest.mark.parametrize("form", ["words", "sparse", "embeddings"])
def test_it_trains_as_torch_would(form, monkeypatch):
    monkeypatch.setattr(autoencoder, "_CHUNK", 40)
    x = citations(100, features=30, density=1 if form == "embeddings" else 0.1).x
    layers = [part.clone().requires_grad_() for part in fit_autoencoder(x, 0, 3)["layers"].values()]
    assert [tuple(part.shape) for part in layers[::2]] == [(30, 20), (20, 10), (10, 20), (20, 30)]

    def errors():
        h = x
        for weight, bias in zip(layers[:6:2], layers[1:6:2], strict=True):
            h = (h @ weight + bias).relu()
        h = h @ layers[6] + layers[7]
        return ((h if form == "embeddings" else h.sigmoid()) - x).square().mean(1)

    optimiser = torch.optim.Adam(layers, 0.001)
    for _ in range(20):
        optimiser.zero_grad()
        errors().mean().backward()
        optimiser.step()
    given = x.to_sparse() if form == "sparse" else x
    torch.testing.assert_close(reconstruction_errors(fit_autoencoder(given, 20, 3), given), errors().detach())


def test_a_few_negative_rows_do_not_change_the_output_layer():
    x = citations(100, features=30).x
    x[:5] -= 1
    assert fit_autoencoder(x, 1, 0)["bounded"]
