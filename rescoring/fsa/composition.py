"""Carrying a grammar's states along the evidence, with exact back-off and pruning.

A token is a pair of an evidence state and a grammar state: one state of the composition.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from rescoring.fsa.batch import Fsas, Pruning
from rescoring.fsa.grammar import Grammar, advance
from rescoring.lattice import Ints

_TOKEN = np.dtype([("forward", "f8"), ("state", "i4"), ("rank", "i4")])
_ARC = np.dtype([("score", "f8"), ("source", "i4"), ("target", "i4"), ("origin", "i8")])
_STEP = np.dtype([("key", "i8"), ("score", "f8"), ("state", "i8")])
_CACHED_STEPS = 1 << 12  # lattices ask for the same step many times, close together
_MIX = 2654435761  # Knuth's multiplicative hash

Records = NDArray[Any]


def walk(
    evidence: Fsas, grammar: Grammar, weight: float, pruning: Pruning
) -> tuple[Fsas, Ints, Ints]:
    """The composition, the evidence arc of each of its arcs, and each state's grammar state."""
    beam, max_states = float(pruning.beam), int(pruning.max_states)
    first_token, tokens, arcs = _walk(evidence, grammar, float(weight), beam, max_states)
    origin = arcs["origin"].astype(np.int32)
    composed = Fsas(
        first_token[evidence.first_state],
        arcs["source"].copy(),
        arcs["target"].copy(),
        evidence.label[origin],
        arcs["score"].copy(),
    )
    return composed, origin, tokens["state"]


@numba.njit(cache=True, nogil=True)
def _doubled(array: Records, at_least: int) -> Records:
    larger = np.empty(2 * at_least, array.dtype)
    larger[: len(array)] = array
    return larger


@numba.njit(cache=True, nogil=True)
def _walk(
    evidence: Fsas, grammar: Grammar, weight: float, beam: float, max_states: int
) -> tuple[Ints, Records, Records]:
    first_token = np.zeros(evidence.first_state[-1] + 1, np.int32)
    tokens, arcs = np.empty(2 * len(first_token), _TOKEN), np.empty(4 * len(evidence.score), _ARC)
    slots, steps = np.empty(64, np.int32), np.zeros(_CACHED_STEPS, _STEP)
    num_tokens = num_arcs = arc = 0
    for fsa in range(len(evidence.first_state) - 1):
        start, final = evidence.first_state[fsa], evidence.first_state[fsa + 1] - 1
        for state in range(start, final + 1):
            first_arc, candidates = arc, 1
            while arc < len(evidence.target) and evidence.target[arc] == state:
                source = evidence.source[arc]
                candidates += first_token[source + 1] - first_token[source]
                arc += 1
            if num_tokens + candidates > len(tokens):
                tokens = _doubled(tokens, num_tokens + candidates)
            if num_arcs + candidates > len(arcs):
                arcs = _doubled(arcs, num_arcs + candidates)
            if 4 * candidates > len(slots):
                slots = _doubled(slots, 4 * candidates)
            end, floor = _extend(
                evidence, first_arc, arc, grammar, weight, beam,
                steps, first_token, tokens, arcs, num_arcs,
            )  # fmt: skip
            if not start < state < final:  # one token each, whatever the grammar's state
                tokens[num_tokens]["forward"], tokens[num_tokens]["state"] = 0.0, grammar.start
                for new in range(num_arcs, end):
                    arcs[new]["target"] = num_tokens
                num_tokens, num_arcs = num_tokens + 1, end
            else:
                num_tokens, num_arcs = _recombine(
                    tokens, num_tokens, arcs, num_arcs, end, floor, max_states, slots
                )
            first_token[state + 1] = num_tokens
    return first_token, tokens[:num_tokens], _sorted_by_target(arcs[:num_arcs], num_tokens)


@numba.njit(cache=True, nogil=True, inline="always")
def _extend(
    evidence: Fsas, first_arc: int, end_arc: int, grammar: Grammar, weight: float, beam: float,
    steps: Records, first_token: Ints, tokens: Records, arcs: Records, end: int,
) -> tuple[int, float]:  # fmt: skip
    """Append an arc for each token and evidence arc into one state, with the grammar's next state
    as its target. Gives the new number of arcs, and the score at the edge of the beam."""
    floor = -np.inf
    for arc in range(first_arc, end_arc):
        source, label = evidence.source[arc], evidence.label[arc]
        for token in range(first_token[source], first_token[source + 1]):
            state = tokens[token]["state"]
            key = (np.int64(state + 1) << 32) | label
            step = steps[((state * 31 + label) * _MIX >> 12) & (_CACHED_STEPS - 1)]
            if step["key"] != key:
                step["score"], step["state"] = advance(grammar, state, label)
                step["key"] = key
            score = evidence.score[arc] + weight * step["score"]
            forward = tokens[token]["forward"] + score
            if forward >= floor and forward > -np.inf:
                floor = max(floor, forward - beam)
                new = arcs[end]
                new["score"], new["source"], new["origin"] = score, token, arc
                new["target"], end = step["state"], end + 1
    return end, floor


@numba.njit(cache=True, nogil=True, inline="always")
def _recombine(
    tokens: Records, first_token: int, arcs: Records, first_arc: int, end_arc: int,
    floor: float, max_states: int, slots: Ints,
) -> tuple[int, int]:  # fmt: skip
    """Make one token for each grammar state that the new arcs reach, and drop what is pruned.
    Gives the new numbers of tokens and arcs."""
    size = 2
    while size < 2 * (end_arc - first_arc):
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    end_token, kept = first_token, first_arc
    for index in range(first_arc, end_arc):
        arc = arcs[index]
        forward, state = tokens[arc["source"]]["forward"] + arc["score"], arc["target"]
        if forward < floor:
            continue
        slot = (state * _MIX >> 12) & (size - 1)
        while slots[slot] >= 0 and tokens[slots[slot]]["state"] != state:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], end_token = end_token, end_token + 1
            tokens[slots[slot]]["state"], tokens[slots[slot]]["forward"] = state, forward
        token = tokens[slots[slot]]
        token["forward"], arc["target"] = max(token["forward"], forward), slots[slot]
        arcs[kept], kept = arc, kept + 1
    if end_token - first_token > max_states:
        kept = first_arc + _keep_best(
            tokens[first_token:end_token], first_token, arcs[first_arc:kept], max_states
        )
        end_token = first_token + max_states
    return end_token, kept


@numba.njit(cache=True, nogil=True)
def _keep_best(tokens: Records, first_token: int, arcs: Records, count: int) -> int:
    """Move the `count` best tokens, and the arcs into them, to the front; count those arcs."""
    order = np.argsort(-tokens["forward"])
    for rank in range(len(order)):
        tokens[order[rank]]["rank"] = rank
    kept = 0
    for arc in arcs:
        rank = tokens[arc["target"] - first_token]["rank"]
        if rank < count:
            arc["target"] = first_token + rank
            arcs[kept], kept = arc, kept + 1
    before = tokens.copy()
    for rank in range(count):
        tokens[rank] = before[order[rank]]
    return kept


@numba.njit(cache=True, nogil=True)
def _sorted_by_target(arcs: Records, num_tokens: int) -> Records:
    place = np.zeros(num_tokens + 1, np.int64)
    for arc in arcs:
        place[arc["target"] + 1] += 1
    place, ordered = np.cumsum(place), np.empty_like(arcs)
    for arc in arcs:
        ordered[place[arc["target"]]] = arc
        place[arc["target"]] += 1
    return ordered
