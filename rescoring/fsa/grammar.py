"""A grammar: a deterministic automaton whose failure arcs make back-off exact."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rescoring.lattice import Floats, Ints

EPSILON = 0  # the label that a grammar passes over


class Grammar(NamedTuple):
    """Scores are natural logs. Every state is final: a grammar that scores the end of a string
    does it with a label, such as `</s>`."""

    start: int
    first_arc: Ints  # (state + 1,) a state's arcs are first_arc[state] : first_arc[state + 1]
    label: Ints  # (arc,) ascending within a state
    score: NDArray[np.float32]  # (arc,)
    next_state: Ints  # (arc,)
    backoff_state: Ints  # (state,) taken only when the state lacks the label; -1 for none
    backoff_score: NDArray[np.float32]  # (state,)

    def step(self, states: ArrayLike, labels: ArrayLike) -> tuple[Floats, Ints]:
        """The score and next state for each pair; minus infinity if the label is not accepted."""
        return _step(self, np.array(states, np.int32), np.array(labels, np.int32))


@numba.njit(cache=True, nogil=True, inline="always")
def advance(grammar: Grammar, state: int, label: int) -> tuple[float, int]:
    if label == EPSILON:
        return 0.0, state
    score, labels = 0.0, grammar.label
    while True:
        low, end = grammar.first_arc[state], grammar.first_arc[state + 1]
        if low < end and label >= labels[low]:
            # Labels are distinct, so this bounds the search; it is a hit in a state that has all.
            high = min(end - 1, low + label - labels[low])
            if labels[high] <= label:
                low = high
            while low < high:
                middle = (low + high) >> 1
                if labels[middle] < label:
                    low = middle + 1
                else:
                    high = middle
            if labels[low] == label:
                return score + grammar.score[low], grammar.next_state[low]
        if grammar.backoff_state[state] < 0:
            return -np.inf, state
        score += grammar.backoff_score[state]
        state = grammar.backoff_state[state]


@numba.njit(cache=True, nogil=True)
def _step(grammar: Grammar, states: Ints, labels: Ints) -> tuple[Floats, Ints]:
    scores, next_states = np.empty(len(states)), np.empty(len(states), np.int32)
    for index in range(len(states)):
        scores[index], next_states[index] = advance(grammar, states[index], labels[index])
    return scores, next_states
