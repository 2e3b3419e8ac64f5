"""The k2 engine, on CPU or CUDA. `fsa.Engine` documents the four operations."""

from dataclasses import dataclass

import k2
import numpy as np
import torch

from rescoring.fsa.batch import EXACT, Fsas, Pruning
from rescoring.fsa.composition import walk
from rescoring.fsa.grammar import EPSILON, Grammar
from rescoring.lattice import Floats, Ints

_FINAL = -1  # k2's label on arcs into the final state


def _fsa(
    source: Ints, target: Ints, label: Ints, score: Floats, finals: Ints
) -> tuple[k2.Fsa, Ints]:
    """A k2 automaton with one more state, entered from each of `finals`; and for each of its
    arcs the index of the given arc, or -1."""
    last = max(target.max(initial=0), finals.max()) + 1
    exits = np.stack(np.broadcast_arrays(finals, last, _FINAL, 0), 1)
    arcs = np.stack([source, target, label, score.astype(np.float32).view(np.int32)], 1)
    arcs = np.concatenate([arcs, exits]).astype(np.int32)
    order = np.argsort(arcs[:, 0], kind="stable").astype(np.int32)
    return k2.Fsa(torch.from_numpy(arcs[order])), np.where(order < len(source), order, -1)


def _restricted(grammar: Grammar, weight: float, states: Ints, labels: Ints) -> k2.Fsa:
    """The grammar's steps from these states by these labels, as plain arcs. k2 has no failure
    arcs, and epsilon back-off arcs would count a word once for each order."""
    pairs = np.unique((states.astype(np.int64) << 32 | labels)[labels != EPSILON])
    states, labels = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
    scores, next_states = grammar.step(states, labels)
    old = np.concatenate([[grammar.start], states, next_states])
    known, new = np.unique(np.where(old == grammar.start, -1, old), return_inverse=True)
    every = np.arange(len(known), dtype=np.int32)  # each gets an epsilon loop, and is final
    fsa, _ = _fsa(
        np.concatenate([new[1 : 1 + len(states)], every]),
        np.concatenate([new[1 + len(states) :], every]),
        np.concatenate([labels, np.full_like(every, EPSILON)]),
        np.concatenate([weight * scores, np.zeros(len(every))]),
        every,
    )
    return k2.arc_sort(k2.create_fsa_vec([fsa]))


def _from_k2(vector: k2.Fsa) -> tuple[Fsas, Ints]:
    """Arcs into the states that have k2's final arcs are led to the final state instead."""
    sizes = np.maximum(np.diff(vector.arcs.row_splits(1).cpu().numpy()), 2)  # an empty one has 0
    first_state = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    owner = vector.arcs.row_ids(1).long()[vector.arcs.row_ids(2).long()].cpu().numpy()
    arcs = vector.arcs.values().cpu().numpy()  # (arc, source target label score)
    source, target = arcs[:, 0] + first_state[owner], arcs[:, 1] + first_state[owner]
    exits = arcs[:, 2] == _FINAL
    merged = np.arange(first_state[-1], dtype=np.int32)
    merged[source[exits]] = target[exits]
    kept = np.flatnonzero(~exits)
    kept = kept[np.argsort(merged[target[kept]], kind="stable")]
    score = vector.scores.cpu().numpy()[kept].astype(np.float64)
    fsas = Fsas(first_state, source[kept], merged[target[kept]], arcs[kept, 2], score)
    return fsas, vector.origin.cpu().numpy()[kept]


@dataclass(frozen=True)
class K2Engine:
    device: str

    def _to_k2(self, fsas: Fsas) -> k2.Fsa:
        """An `FsaVec` whose `origin` attribute is each arc's index in `fsas`, or -1."""
        singles, first_arc = [], fsas.first_arc
        for index, start in enumerate(fsas.first_state[:-1]):
            arcs = np.arange(first_arc[index], first_arc[index + 1], dtype=np.int32)
            arcs = arcs[fsas.score[arcs] > -np.inf]
            final = fsas.first_state[index + 1 : index + 2] - 1 - start
            fsa, given = _fsa(
                fsas.source[arcs] - start,
                fsas.target[arcs] - start,
                fsas.label[arcs],
                fsas.score[arcs],
                final,
            )
            fsa.origin = torch.from_numpy(np.append(arcs, np.int32(-1))[given])
            singles.append(fsa)
        return k2.create_fsa_vec(singles).to(self.device)

    def compose(
        self, evidence: Fsas, grammar: Grammar, weight: float = 1.0, pruning: Pruning = EXACT
    ) -> tuple[Fsas, Ints]:
        reached, _, grammar_state = walk(evidence, grammar, weight, pruning)
        steps = _restricted(grammar, weight, grammar_state[reached.source], reached.label)
        same_grammar = torch.zeros(
            len(evidence.first_state) - 1, dtype=torch.int32, device=self.device
        )
        composed = k2.intersect_device(
            steps.to(self.device), self._to_k2(evidence), same_grammar, sorted_match_a=True
        )
        return _from_k2(k2.top_sort(k2.connect(composed)))

    def total_scores(self, fsas: Fsas) -> Floats:
        totals = self._to_k2(fsas).get_tot_scores(use_double_scores=True, log_semiring=True)
        return totals.cpu().numpy()

    def arc_posteriors(self, fsas: Fsas) -> Floats:
        vector = k2.connect(self._to_k2(fsas))
        posteriors = np.zeros(len(fsas.score) + 1)  # the last place takes k2's final arcs
        log_posteriors = vector.get_arc_post(use_double_scores=True, log_semiring=True)
        posteriors[vector.origin.cpu().numpy()] = log_posteriors.exp().cpu().numpy()
        return posteriors[:-1]

    def best_paths(self, fsas: Fsas) -> list[Ints]:
        best = k2.shortest_path(self._to_k2(fsas), use_double_scores=True)
        ends = best.arcs.row_splits(2)[best.arcs.row_splits(1).long()].cpu().numpy()
        return [path[:-1] for path in np.split(best.origin.cpu().numpy(), ends[1:-1])]
