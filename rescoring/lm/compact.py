"""The shipping form of a model: streams of small numbers, laid out for xz.

An n-gram's suffix is always in the model, so its last word is stored as the rank of that suffix
among its siblings, likeliest first. A context's ranks ascend, and only their gaps are kept.
A back-off weight is stored as its distance from the one that would normalise the context.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rescoring.lattice import Floats
from rescoring.lm.trie import Trie, normalising_backoffs

Tensors = dict[str, NDArray]

STEP = 0.125  # between codebook entries, in natural logs, unless 256 are then too few
_LEFTOVER_FLOOR = 0.02  # rounded probabilities say nothing about a smaller remainder
_ESCAPE = 255


def _quantise(name: str, values: Floats) -> Tensors:
    """Entries lie on a grid, which keeps zero exact and leaves xz less entropy than quantiles."""
    step = STEP
    while len(grid := np.unique(np.rint(values / step))) > 256:
        step *= 1.25
    codes = np.searchsorted(grid, np.rint(values / step)).astype(np.uint8)
    return {name: codes, f"{name}.codebook": (grid * step).astype(np.float32)}


def _values(name: str, tensors: Mapping[str, NDArray]) -> Floats:
    return tensors[f"{name}.codebook"].astype(np.float64)[tensors[name]]


def _narrow(name: str, numbers: NDArray) -> Tensors:
    """A byte for each number; the few large ones follow apart, one byte plane after another."""
    large = numbers[numbers >= _ESCAPE].astype("<u4")
    return {
        name: np.minimum(numbers, _ESCAPE).astype(np.uint8),
        f"{name}.large": large.view(np.uint8).reshape(-1, 4).T.copy(),
    }


def _numbers(name: str, tensors: Mapping[str, NDArray]) -> NDArray[np.int64]:
    numbers = tensors[name].astype(np.int64)
    numbers[numbers == _ESCAPE] = tensors[f"{name}.large"].T.copy().view("<u4").ravel()
    return numbers


def _ranking(parent: NDArray, codes: NDArray) -> NDArray[np.int64]:
    """One order's n-grams by context, and within it from the likeliest down."""
    return np.argsort(parent.astype(np.int64) * 256 - codes, kind="stable")


def pack(trie: Trie, log_prob: Floats, backoff: Floats) -> Tensors:
    tensors: Tensors = {}
    rounded, rank = np.zeros(trie.size), np.zeros(trie.size, np.int64)
    children, first_child = trie.child_counts(), trie.first_child()
    for order, level in enumerate(trie.levels, 1):
        name, parent = f"{order}.log_prob", trie.parent[level]
        tensors |= _quantise(name, log_prob[level])
        rounded[level] = _values(name, tensors)
        place = np.arange(level.start, level.stop) - first_child[parent]  # among its siblings
        rank[level.start + _ranking(parent, tensors[name])] = place
        if order > 1:
            suffix_rank = rank[trie.suffix[level]]
            stored = np.lexsort((suffix_rank, parent))
            ranks = suffix_rank[stored]
            gaps = np.where(place == 0, ranks, np.diff(ranks, prepend=0) - 1)
            tensors |= _narrow(f"{order}.gaps", gaps)
            tensors |= _narrow(f"{order}.sizes", children[trie.levels[order - 2]])
            tensors[name] = tensors[name][stored]
    excess = backoff - normalising_backoffs(trie, rounded, _LEFTOVER_FLOOR)
    excess[0] = 0
    tensors |= _quantise("backoff", excess[children > 0])
    tensors |= _quantise("leaf_backoff", excess[children == 0])
    return tensors


def unpack(tensors: Mapping[str, NDArray], counts: Sequence[int]) -> tuple[Trie, Floats, Floats]:
    codes, log_probs = tensors["1.log_prob"], [np.zeros(1), _values("1.log_prob", tensors)]
    trie = Trie.of_unigrams(len(codes) + 1)
    for order, count in enumerate(counts[1:], 2):
        below, name = trie.levels[-1], f"{order}.log_prob"
        sizes, gaps = _numbers(f"{order}.sizes", tensors), _numbers(f"{order}.gaps", tensors)
        if not sizes.sum() == len(gaps) == count:
            raise ValueError("its counts disagree")
        parent = np.repeat(np.arange(below.start, below.stop), sizes)
        passed = np.cumsum(np.append(0, gaps + 1))
        ranks = passed[1:] - np.repeat(passed[np.cumsum(sizes) - sizes], sizes) - 1
        siblings = trie.first_child()[trie.suffix[parent]] - below.start
        suffix = below.start + _ranking(trie.parent[below], codes)[siblings + ranks]
        by_word = np.argsort(parent * trie.size + suffix, kind="stable")
        trie, codes = trie.extended(parent, suffix[by_word]), tensors[name][by_word]
        log_probs.append(_values(name, tensors)[by_word])
    log_prob, is_context = np.concatenate(log_probs), trie.child_counts() > 0
    backoff = normalising_backoffs(trie, log_prob, _LEFTOVER_FLOOR)
    backoff[is_context] += _values("backoff", tensors)
    backoff[~is_context] += _values("leaf_backoff", tensors)
    return trie, log_prob, backoff
