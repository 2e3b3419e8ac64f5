"""The search that cuts a lattice of frames into words and the gaps between them.

A node of the result is a state of the input, with the last token and the *balance* there. A graph
may put a word's label before or after the word's last token, so the balance lists labels that have
come but whose words have not ended (positive), or words that have ended without their label
(negative), oldest in the lowest bits. Without labels it is 1 while the next word needs a boundary.
"""

import heapq
from typing import NamedTuple, cast

import numba
import numpy as np
from numpy.typing import NDArray

from rescoring.lattice import Floats, Ints

Longs = NDArray[np.int64]
_Key = tuple[int, int, int]  # state, balance, last token
_long = cast("type[int]", np.int64)  # the tuples of a numba container must agree in width

WORD_BITS = 20
INNER, OPENING, SILENT = 0, 1, 2  # kinds of token: `ING`, `▁RAIN`, and `|` or `SIL`
_MASK = (1 << WORD_BITS) - 1
_DEAD = 1 << 62  # a balance that no path can settle
_GAP, _NOWHERE = -1, -2  # in place of a node of the trie
_ARC = (0, 0, 0, 0, 0.0, 0.0)  # source, target, word, last step, acoustic, lm


class Frames(NamedTuple):
    """Arcs are sorted by source, then by deficit: by how much the best path through the arc falls
    short of the best path. Only that path has a deficit of 0."""

    first_arc: Ints  # (state + 1,)
    target: Ints  # (arc,)
    token: Ints  # (arc,) 0 is blank, -1 the final arc
    emits: NDArray[np.bool_]  # (arc,) known to start a token, even if the last frame had the same
    first_word: Ints  # (arc + 1,) into `word`
    word: Ints  # labels, from 1
    acoustic: Floats  # (arc,)
    lm: Floats  # (arc,)
    deficit: Floats  # (arc,)
    state_deficit: Floats  # (state,)


class Spellings(NamedTuple):
    """A trie of units, which are letters or tokens. If not `labelled` it grows as words are met."""

    labelled: bool
    kind: Ints  # (token,)
    first_unit: Ints  # (token + 1,) into `unit`
    unit: Ints
    edges: Longs  # (trie node - 1,) parent << 32 | unit; the root is 0
    first_word: Ints  # (trie node + 1,) into `word`
    word: Ints  # the words that end at each trie node


@numba.njit(cache=True, nogil=True)
def _settle(balance: int, word: int, sign: int) -> int:
    """The balance after a label (sign 1) or the end of a word (sign -1)."""
    if balance == _DEAD:
        return _DEAD
    queue = abs(balance)
    if balance * sign < 0:
        return -sign * (queue >> WORD_BITS) if queue & _MASK == word else _DEAD
    for shift in (0, WORD_BITS, 2 * WORD_BITS):
        if queue >> shift == 0:
            return sign * (queue | _long(word) << shift)
    return _DEAD


@numba.njit(cache=True, nogil=True)
def _place_after(
    spellings: Spellings, trie: dict[int, int], place: int, balance: int, token: int, repeats: bool
) -> int:
    """The trie's node after a new token of a word."""
    if token == 0:
        return _NOWHERE
    if not spellings.labelled:
        kind = spellings.kind[token]
        opens = kind == OPENING or (place == _GAP and balance == 0)
        if repeats or kind == SILENT or opens != (place == _GAP):
            return _NOWHERE
    place = max(place, 0)
    for at in range(spellings.first_unit[token], spellings.first_unit[token + 1]):
        edge = place << 32 | spellings.unit[at]
        if edge not in trie:
            if spellings.labelled:
                return _NOWHERE
            trie[edge] = len(trie)  # the first entry is a placeholder for the root
        place = trie[edge]
    return place if place > 0 else _NOWHERE


@numba.njit(cache=True, nogil=True)
def _node(known: dict[_Key, int], states: list[int], key: _Key) -> int:
    if key not in known:
        known[key] = len(states)
        states.append(key[0])
    return known[key]


@numba.njit(cache=True, nogil=True)
def cut_into_words(
    frames: Frames, spellings: Spellings, width: int, beam: float
) -> tuple[Ints, Floats, Ints, Ints, Longs, int, float]:
    """Go frame by frame, extending at most `width` pairs of a partial arc and a frame's arc, the
    best first; so the first to reach a place is its best alignment.

    Gives (arc, [source, target, word, last step]); (arc, [acoustic, lm]); each node's state;
    (step, [arc of `frames`, the step before or -1]); the trie's edges; the end node, or -1 if the
    best path cannot be cut into words; and the narrowest beam that `width` left.
    """
    labelled, zero = spellings.labelled, _long(0)
    trie = {_long(-1): zero}
    for edge in spellings.edges:
        trie[edge] = len(trie)
    arcs = [_ARC for _ in range(0)]
    steps = [(np.int32(0), np.int32(0)) for _ in range(0)]
    states, end, narrowest = [zero], -1, beam
    # state, first node, trie node, balance, last token, last step, deficit, acoustic, lm
    active = [(zero, zero, _long(_GAP), zero, zero, _long(-1), 0.0, 0.0, 0.0)]
    while active:
        queue = [(0.0, zero, zero) for _ in range(0)]
        for index, partial in enumerate(active):
            arc = _long(frames.first_arc[partial[0]])
            if arc < frames.first_arc[partial[0] + 1]:
                loss = partial[6] - frames.state_deficit[partial[0]]
                queue.append((loss + frames.deficit[arc], _long(index), arc))
        heapq.heapify(queue)
        following, seen = active[:0], {(zero, zero, zero, zero, _long(-2))}
        starts, ends = {(zero, zero, _long(-2)): zero}, {(zero, zero, _long(-2)): zero}
        gap_ends = np.full(len(active), -1, np.int64)
        budget = width
        while queue:
            deficit, index, arc = heapq.heappop(queue)
            if deficit > beam or (budget <= 0 and deficit > 0):
                narrowest = min(narrowest, deficit)
                break
            budget -= 1
            state, first, spelled, balance, last, step, reached, acoustic, lm = active[index]
            if arc + 1 < frames.first_arc[state + 1]:
                loss = reached - frames.state_deficit[state]
                heapq.heappush(queue, (loss + frames.deficit[arc + 1], index, arc + 1))
            target, token, owed = _long(frames.target[arc]), _long(frames.token[arc]), balance
            for at in range(frames.first_word[arc], frames.first_word[arc + 1]):
                owed = _settle(owed, frames.word[at], 1)
            if owed == _DEAD:
                continue
            if token < 0:
                if spelled == _GAP and (owed == 0 or not labelled) and (end >= 0 or deficit == 0):
                    if end < 0:
                        end = len(states)
                        states.append(target)
                    steps.append((np.int32(arc), np.int32(step)))
                    acoustic, lm = acoustic + frames.acoustic[arc], lm + frames.lm[arc]
                    arcs.append((first, end, 0, len(steps) - 1, acoustic, lm))
                continue
            repeats = token == last and not frames.emits[arc]
            if not labelled and spellings.kind[token] == SILENT and token > 0:
                owed = zero
            # With labels, a repeat may be a new token too; only the right reading spells the words.
            for is_new in (False, True):
                if is_new:
                    place = _place_after(spellings, trie, spelled, balance, token, repeats)
                else:
                    idles = spellings.kind[token] == SILENT if spelled == _GAP else repeats
                    place = spelled if idles or token == 0 else _NOWHERE
                if place == _NOWHERE:
                    continue
                node, before = first, step
                sums = (acoustic + frames.acoustic[arc], lm + frames.lm[arc])
                if is_new and spelled == _GAP and step >= 0:  # a gap of some length ends
                    if gap_ends[index] < 0:
                        gap_ends[index] = _node(starts, states, (state, balance, last))
                        arcs.append((first, gap_ends[index], 0, step, acoustic, lm))
                    node, before = gap_ends[index], -1
                    sums = (frames.acoustic[arc], frames.lm[arc])
                key = (target, node, place, owed, token)
                if key in seen:
                    continue
                seen.add(key)
                steps.append((np.int32(arc), np.int32(before)))
                here = _long(len(steps) - 1)
                following.append((*key, here, deficit, sums[0], sums[1]))
                if place == _GAP or token == 0:
                    continue
                low, high = 0, 1
                if labelled:
                    low, high = spellings.first_word[place], spellings.first_word[place + 1]
                for at in range(low, high):
                    word = _long(spellings.word[at]) if labelled else place
                    left = _settle(owed, word, -1) if labelled else 1
                    if left == _DEAD:
                        continue
                    stop = (target, left, token)
                    if stop not in ends:
                        gap = (target, _node(ends, states, stop), _long(_GAP), left, token)
                        following.append((*gap, _long(-1), deficit, 0.0, 0.0))
                    arcs.append((node, ends[stop], word, here, sums[0], sums[1]))
        active = following
    links, scores, trace, edges = _arrays(arcs, steps, trie)
    return links, scores, np.array(states).astype(np.int32), trace, edges, end, narrowest


@numba.njit(cache=True, nogil=True)
def _arrays(
    arcs: list[tuple[int, int, int, int, float, float]],
    steps: list[tuple[np.int32, np.int32]],
    trie: dict[int, int],
) -> tuple[Ints, Floats, Ints, Longs]:
    links, scores = np.empty((len(arcs), 4), np.int32), np.empty((len(arcs), 2))
    for row, (source, target, word, step, acoustic, lm) in enumerate(arcs):
        links[row, 0], links[row, 1], links[row, 2], links[row, 3] = source, target, word, step
        scores[row, 0], scores[row, 1] = acoustic, lm
    trace, edges = np.empty((len(steps), 2), np.int32), np.empty(len(trie), np.int64)
    for row, (arc, before) in enumerate(steps):
        trace[row, 0], trace[row, 1] = arc, before
    for edge, node in trie.items():
        edges[node] = edge
    return links, scores, trace, edges[1:]
