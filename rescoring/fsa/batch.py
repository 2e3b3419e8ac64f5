"""A batch of acyclic automata in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rescoring.lattice import Floats, Ints


class Pruning(NamedTuple):
    """What composition keeps at each state of the evidence: the grammar states that score within
    `beam` of the best, and at most `max_states` of them. So the result is linear in the input."""

    beam: float
    max_states: int


EXACT = Pruning(np.inf, np.iinfo(np.int32).max)


class Fsas(NamedTuple):
    """States are numbered through the batch, in topological order: an automaton starts at its
    first state and ends at its last. Arcs are sorted by target. Scores are natural logs."""

    first_state: Ints  # (fsa + 1,)
    source: Ints  # (arc,)
    target: Ints  # (arc,)
    label: Ints  # (arc,)
    score: Floats  # (arc,)

    @staticmethod
    def single(source: ArrayLike, target: ArrayLike, label: ArrayLike, score: ArrayLike) -> "Fsas":
        """One automaton, whose arcs are already sorted by target."""
        arcs = [np.ascontiguousarray(column, np.int32) for column in (source, target, label)]
        first_state = np.array([0, arcs[1][-1] + 1], np.int32)
        return Fsas(first_state, arcs[0], arcs[1], arcs[2], np.ascontiguousarray(score, np.float64))

    @staticmethod
    def chains(lengths: ArrayLike, step: ArrayLike, label: ArrayLike, score: ArrayLike) -> "Fsas":
        """Automata that are rows of steps, with parallel arcs in each. `lengths` counts each one's
        steps; `step` is each arc's, ascending and numbered through the batch."""
        steps, step = np.asarray(lengths), np.asarray(step)
        source = (step + np.repeat(np.arange(len(steps)), steps)[step]).astype(np.int32)
        first_state = np.concatenate([[0], np.cumsum(steps + 1)]).astype(np.int32)
        return Fsas.single(source, source + 1, label, score)._replace(first_state=first_state)

    @staticmethod
    def join(batches: Sequence["Fsas"]) -> "Fsas":
        shifts = np.cumsum([0] + [batch.first_state[-1] for batch in batches], dtype=np.int32)
        shifted = list(zip(batches, shifts, strict=False))
        return Fsas(
            np.concatenate([b.first_state[:-1] + shift for b, shift in shifted] + [shifts[-1:]]),
            np.concatenate([b.source + shift for b, shift in shifted]),
            np.concatenate([b.target + shift for b, shift in shifted]),
            np.concatenate([b.label for b in batches]),
            np.concatenate([b.score for b in batches]),
        )

    @property
    def first_arc(self) -> Ints:
        """(fsa + 1,)"""
        return np.searchsorted(self.target, self.first_state).astype(np.int32)
