"""The two small studies of `gbd demo`."""

from gbd.experiments.presets import Preset

NOTICE = (
    "The data is synthetic, made here from fixed seeds with no network. No figure describes a real data set."
)

_GRAPHS = Preset(
    "demo-graphs",
    "The long-distance attack beside a random one, on graphs",
    [
        {"dataset": "synthetic-molecules", "model": "gin", "seeds": "0-2", **method}
        for method in (
            {"attack": "random", "select": "random"},
            {"attack": "ld", "select": "confidence"},
        )
    ],
)
_NODES = Preset(
    "demo-nodes",
    "MAD against generated triggers, on nodes",
    [{"dataset": "synthetic-citations", "attack": "gta", "defense": ["none", "mad"], "seeds": "0-2"}],
)
DEMO = Preset("demo", "Both studies on synthetic data", parts=[_GRAPHS, _NODES])
