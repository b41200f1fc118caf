"""A user's program, which .ci/install checks with mypy against the wheel. Each ignore must be needed."""

from typing import Any, Literal, assert_type

from torch import Tensor, nn

import gbd

loaded = assert_type(gbd.load("synthetic-molecules"), gbd.GraphSet | gbd.NodeGraph)
assert isinstance(loaded, gbd.GraphSet)
data, split = assert_type(gbd.evaluation.prepare(loaded), tuple[gbd.GraphSet, gbd.Split])
assert_type(gbd.GraphSet.from_pyg(data.to_pyg()), gbd.GraphSet)
assert_type(gbd.Split.stratified(data.y).train, Tensor)

nodes = assert_type(gbd.kernels.farthest_points(data, k=5), Tensor)
assert_type(gbd.kernels.insert_trigger(data, nodes, gbd.kernels.er_trigger(5, 0.8)), gbd.GraphSet)

fit = assert_type(gbd.train("gcn", data, split, epochs=2), gbd.training.Fit)
assert_type(fit.model, nn.Module)
assert_type(fit.predict(data), Tensor)

backdoor = gbd.attacks.LongDistance(target=1, select="confidence").fit(data, split)
assert_type(backdoor.data, gbd.GraphSet)
assert_type(backdoor.trigger(data), gbd.GraphSet)
assert_type(backdoor.truth.poisoned, Tensor)
assert_type(gbd.evaluate(backdoor, "gin", gbd.defenses.Subsample(samples=5)), dict[str, Any])

found = gbd.audit(backdoor.data)
assert_type(found.verdict, Literal["suspicious", "no_evidence"])
assert_type(found.suspects[0].reason, str)

graph = gbd.load("synthetic-citations")
assert isinstance(graph, gbd.NodeGraph)
graph, split = gbd.evaluation.prepare(graph)
poisoned = assert_type(gbd.attacks.UGBA(target=0, budget=10).fit(graph, split).data, gbd.NodeGraph)
guard = assert_type(gbd.defenses.MAD().fit(poisoned, split), gbd.defenses.Guard)
assert_type(guard.sanitize(poisoned, split), tuple[gbd.NodeGraph, gbd.Split])
assert_type(guard.filter(graph), gbd.NodeGraph)
assert_type(guard.scores, Tensor)

gbd.laod("NCI1")  # type: ignore[attr-defined]
gbd.train("gcn", "NCI1", split)  # type: ignore[arg-type]
gbd.attacks.LongDistance(select="confident")  # type: ignore[arg-type]
gbd.attacks.LongDistance(rat=0.1)  # type: ignore[call-arg]
