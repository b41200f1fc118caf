"""Find the triggers in a set of graphs: patterns that look planted, and recur in one class alone."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from gbd.archive import State
from gbd.data import GraphSet
from gbd.defenses.audit.graph_decoys import fit_edge_network, plant, weigh_edges
from gbd.defenses.audit.graph_edges import distinct, fit_habits, kinds_of
from gbd.defenses.audit.graph_evidence import flagging_cutoff, scan, stands_apart
from gbd.defenses.audit.graph_patterns import catalogue, colours, match, nominees, planted_edges
from gbd.defenses.audit.graph_placements import PLAINLY_PLANTED, best_placements, fit_judges

STRONG_EVIDENCE = 20.0
"""A log-likelihood ratio. By chance, one comparison in some billions reaches it."""
_MOST_TRIGGERS = 4
_WORTH_A_SECOND_LOOK = 8.0
_AS_GOOD = 0.75
_UNEXPLAINED = 0.6
_BLATANT_EDGES = 20
_CHECK_DECOYS = 256
_WEAKEST_DECOYS = 0.05


class Trial(NamedTuple):
    strength: float
    target: int
    pattern: Tensor
    judges: State
    scores: Tensor
    planted_edges: int


class Search:
    """After it has run, `scores` and `found_by` (a trigger's number, or -1) have an entry for each graph."""

    def __init__(self, graphs: GraphSet, generator: Generator) -> None:
        self._graphs, self._generator = graphs, generator
        self.habits = fit_habits(graphs)
        self.edge_network = fit_edge_network(graphs, self.habits, generator)
        self._weights = weigh_edges(graphs, self.habits, self.edge_network)
        self._patterns = [*catalogue(), *nominees(graphs, self._weights)]
        self._means = torch.stack([match(graphs, self._weights, each)[0][:, 0] for each in self._patterns])
        self.triggers: list[State] = []
        self.strongest = 0.0
        self.scores = torch.full((len(graphs),), -torch.inf)
        self.found_by = torch.full((len(graphs),), -1)
        while len(self.triggers) < _MOST_TRIGGERS and (trials := self._trials()):
            top = max(trial.strength for trial in trials)
            # A part of the trigger is as telling as the whole, and so is the whole with a native edge.
            best = max(
                (
                    trial
                    for trial in trials
                    if trial.strength >= max(_AS_GOOD * top, min(top, STRONG_EVIDENCE))
                ),
                key=lambda trial: (trial.planted_edges, -int(trial.pattern.sum()), trial.strength),
            )
            if not self.triggers:
                self.strongest, self.scores = best.strength, best.scores
            if best.strength < STRONG_EVIDENCE:
                break
            self._accept(best)

    def _trials(self) -> list[Trial]:
        """Judge the patterns that lead by their edges alone, and more of them where the lead is unclear."""
        means, y = self._means.where(self.found_by < 0, -torch.inf), self._graphs.y
        screened = [scan(each, y, most_elsewhere=0.05, least_contrast=4) for each in means]
        strengths = torch.tensor([each.strength for each in screened]).where(means.isfinite().any(1), -1)
        telling = strengths.argsort(descending=True, stable=True).tolist()
        strength, target, cutoff = screened[telling[0]]
        if strengths.max() < 0 or (self.triggers and strength < STRONG_EVIDENCE):
            return []
        if strength < _WORTH_A_SECOND_LOOK:
            return [self._try(self._patterns[telling[0]])]

        means = means[:, (means[telling[0]] > cutoff) & (y == target)]
        edges = torch.stack([pattern.sum() for pattern in self._patterns])

        def fullest(margin: float) -> list[int]:
            """By how far their edges are, in sum, above a borderline between planted and native ones."""
            excess = (means - means[telling[0]].mean() / 2 + margin).clamp(min=0).sum(1) * edges
            return excess.argsort(descending=True, stable=True).tolist()

        full = fullest(1.5)
        chosen = full[:1] if full[0] == telling[0] else full[:2] + telling[:2]
        trials = {at: self._try(self._patterns[at]) for at in dict.fromkeys(chosen)}
        if 0 < max(trial.strength for trial in trials.values()) < _UNEXPLAINED * strength:
            trials |= {at: self._try(self._patterns[at]) for at in fullest(0)[:2] if at not in trials}
        return list(trials.values())

    def _try(self, pattern: Tensor) -> Trial:
        graphs = self._graphs
        judges = fit_judges(graphs, self.habits, self._weights, pattern, self._generator)
        scores, nodes = best_placements(graphs, self.habits, self._weights, pattern, judges)
        # A trigger far larger than the pattern resembles none of its decoys.
        plain = graphs.batch[graphs.edge_index[0, self._weights > PLAINLY_PLANTED]]
        blatant = torch.bincount(plain, minlength=len(graphs)) >= 2 * _BLATANT_EDGES
        witnesses = scores.where(self._unrelated(scores, nodes) & (self.found_by < 0), -torch.inf)
        planted_looking = blatant | (scores >= self._weakest_decoy(pattern, judges))
        strength, target, cutoff = scan(
            witnesses, graphs.y, planted_looking & stands_apart(witnesses, graphs.y)
        )
        suspects = nodes[(scores > cutoff) & (graphs.y == target)]
        return Trial(
            strength, target, pattern, judges, scores, planted_edges(graphs, self._weights, pattern, suspects)
        )

    def _accept(self, trial: Trial) -> None:
        trigger: State = {name: getattr(trial, name) for name in ("strength", "target", "pattern", "judges")}
        scores, y = trial.scores.where(self.found_by < 0, -torch.inf), self._graphs.y
        trigger["cutoff"] = flagging_cutoff(scores, y == trial.target)
        above, in_target = scores > trigger["cutoff"], y == trial.target
        counts = {"inside": above & in_target, "outside": above & ~in_target, "size": in_target}
        self.found_by[above & in_target] = len(self.triggers)
        self.scores = self.scores.maximum(trial.scores)
        self.triggers.append(trigger | {name: int(mask.sum()) for name, mask in counts.items()})

    def _unrelated(self, scores: Tensor, nodes: Tensor) -> Tensor:
        """One graph for each class and surroundings, since a family of like molecules is a single witness."""
        graphs, order = self._graphs, scores.argsort(descending=True, stable=True)
        surroundings = colours(graphs.edge_index, kinds_of(graphs), 2)[nodes].sum(1) + graphs.y
        return torch.zeros_like(scores, dtype=torch.bool).index_fill_(
            0, order[distinct(surroundings[order])[0]], True
        )

    def _weakest_decoy(self, pattern: Tensor, judges: State) -> float:
        """A score that nearly all fresh decoys reach, and at least even odds. Native motifs stay below it."""
        decoys, _ = plant(self._graphs, pattern[None], _CHECK_DECOYS, self._generator)
        weights = weigh_edges(decoys, self.habits, self.edge_network)
        scores, _ = best_placements(decoys, self.habits, weights, pattern, judges)
        scores = scores[scores > -torch.inf]
        if not len(scores):
            return torch.inf
        # Where all decoys score high and alike, a real trigger may well fall a little short of them.
        return max(0.0, min(float(scores.quantile(_WEAKEST_DECOYS)), float(scores.median()) / 2))
