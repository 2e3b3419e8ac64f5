"""The embedded engine: numba over flat arrays. `fsa.Engine` documents the four operations."""

import numba
import numpy as np

from rescoring.fsa.batch import EXACT, Fsas, Pruning
from rescoring.fsa.composition import walk
from rescoring.fsa.grammar import Grammar
from rescoring.lattice import Floats, Ints


def compose(
    evidence: Fsas, grammar: Grammar, weight: float = 1.0, pruning: Pruning = EXACT
) -> tuple[Fsas, Ints]:
    composed, origin, _ = walk(evidence, grammar, weight, pruning)
    return composed, origin


def total_scores(fsas: Fsas) -> Floats:
    return _forward(fsas)[0][fsas.first_state[1:] - 1]


def arc_posteriors(fsas: Fsas) -> Floats:
    return _spread_back(fsas, _forward(fsas)[1])


def best_paths(fsas: Fsas) -> list[Ints]:
    entry = viterbi(fsas)[1]
    return [_trace(fsas.source, entry, end - 1) for end in fsas.first_state[1:]]


@numba.njit(cache=True, nogil=True)
def _forward(fsas: Fsas) -> tuple[Floats, Floats]:
    """Each state's forward score, and each arc's share of what reaches its target."""
    forward = np.full(fsas.first_state[-1], -np.inf)
    forward[fsas.first_state[:-1]] = 0.0
    share, first = np.zeros(len(fsas.score)), 0
    while first < len(share):
        state, end, best = fsas.target[first], first, -np.inf
        while end < len(share) and fsas.target[end] == state:
            best = max(best, forward[fsas.source[end]] + fsas.score[end])
            end += 1
        if best > -np.inf:
            total = 0.0
            for arc in range(first, end):
                share[arc] = np.exp(forward[fsas.source[arc]] + fsas.score[arc] - best)
                total += share[arc]
            for arc in range(first, end):
                share[arc] /= total
            forward[state] = best + np.log(total)
        first = end
    return forward, share


@numba.njit(cache=True, nogil=True)
def _spread_back(fsas: Fsas, share: Floats) -> Floats:
    """The backward pass: an arc's posterior is its target's, times its share."""
    of_state, of_arc = np.zeros(fsas.first_state[-1]), np.empty(len(share))
    of_state[fsas.first_state[1:] - 1] = 1.0
    for arc in range(len(share) - 1, -1, -1):
        of_arc[arc] = of_state[fsas.target[arc]] * share[arc]
        of_state[fsas.source[arc]] += of_arc[arc]
    return of_arc


@numba.njit(cache=True, nogil=True)
def viterbi(fsas: Fsas) -> tuple[Floats, Ints]:
    """The best score from the start to each state, and the arc by which it enters, or -1."""
    best = np.full(fsas.first_state[-1], -np.inf)
    best[fsas.first_state[:-1]] = 0.0
    entry = np.full(len(best), -1, np.int32)
    for arc in range(len(fsas.score)):
        score = best[fsas.source[arc]] + fsas.score[arc]
        if score > best[fsas.target[arc]]:
            best[fsas.target[arc]], entry[fsas.target[arc]] = score, arc
    return best, entry


@numba.njit(cache=True, nogil=True)
def _trace(source: Ints, entry: Ints, state: int) -> Ints:
    arcs = []
    while entry[state] >= 0:
        arcs.append(entry[state])
        state = source[entry[state]]
    return np.array(arcs[::-1], np.int32)
