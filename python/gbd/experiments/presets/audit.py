"""The audit beside the published defenses, on graph classification."""

from gbd.experiments.presets import Config, Preset

DEVELOPMENT = ("NCI1", "ENZYMES", "IMDB-BINARY")
HELD_OUT = ("NCI109", "Mutagenicity", "DD")
# In the other sets, 2% is fewer than 20 graphs.
_LARGE = ("NCI1", "NCI109", "Mutagenicity")

PAPERS: list[Config] = [
    {"name": "random", "label": "random"},
    {"name": "degree", "select": "confidence", "label": "degree"},
    {"name": "ld", "select": "confidence", "label": "ld"},
    {"name": "lia", "select": "confidence", "label": "lia"},
    {"name": "random", "labels": "dirty", "label": "random, dirty"},
]
EVASIVE: list[Config] = [
    {"name": "pattern", "shape": shape, "label": shape}
    for shape in ("cycle", "star", "bipartite", "small-world")
]


def _preset(name: str, title: str, datasets: tuple[str, ...]) -> Preset:
    studies = [
        {
            "dataset": dataset,
            "attack": PAPERS + EVASIVE,
            "target": [0, 1],
            "rate": [0.02, 0.1] if dataset in _LARGE else 0.1,
            "defense": ["none", "subsample", "xgbd", "audit"],
            "seeds": "30-32",
        }
        for dataset in datasets
    ]
    return Preset(f"audit-graphs-{name}", title, studies, quick={"seeds": "30", "target": 1, "rate": 0.1})


_PARTS = [
    _preset("development", "The graph audit on the sets that it was developed on", DEVELOPMENT),
    _preset("held-out", "The graph audit on held-out sets", HELD_OUT),
]
PRESETS = [*_PARTS, Preset("audit-graphs", "The graph audit beside the published defenses", parts=_PARTS)]
