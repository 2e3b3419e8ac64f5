"""Interpolated modified Kneser-Ney, with the conventions of KenLM's `lmplz`."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from rescoring.errors import InputError
from rescoring.lattice import Floats, Ints
from rescoring.lm.model import NgramLM
from rescoring.lm.trie import (
    END,
    LOG_ZERO,
    MAX_ORDER,
    RESERVED,
    START,
    UNKNOWN,
    Trie,
)

FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # by count; those of `lmplz --discount_fallback`


def estimate(
    sentences: Iterable[Sequence[str]],
    order: int = 4,
    vocabulary: Collection[str] | None = None,
    min_count: int = 1,
) -> NgramLM:
    """Words outside `vocabulary`, or seen less than `min_count` times, are counted as `<unk>`.

    Ids follow the sorted vocabulary, so models that are given the same one share them.
    """
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"an n-gram order of {order} is not possible; use 1 to {MAX_ORDER}")
    words, text = _encode(sentences, vocabulary, min_count)
    trie, seen = _count(text, len(words), order)
    log_prob, backoff = smooth(trie, seen, discounts(trie, seen))
    return NgramLM.from_trie(words, trie, log_prob, backoff, seen[1:])


def _encode(
    sentences: Iterable[Sequence[str]], vocabulary: Collection[str] | None, min_count: int
) -> tuple[list[str], Ints]:
    """The words, and the text as their ids, each sentence between `<s>` and `</s>`."""
    provisional = defaultdict(count(len(RESERVED)).__next__, zip(RESERVED, count()))
    tokens, total = array("i"), 0
    for sentence in sentences:
        tokens.extend((START, *map(provisional.__getitem__, sentence), END))
        total += 1
    text = np.frombuffer(tokens, np.int32)
    seen = np.bincount(text, minlength=len(provisional))
    if seen[:UNKNOWN].sum() != 2 * total:
        raise InputError(
            "the training text holds <eps>, <s> or </s>, which are reserved; drop them"
        )
    frequent = {word for word, n in zip(provisional, seen.tolist(), strict=True) if n >= min_count}
    words = [*RESERVED, *sorted(set(frequent if vocabulary is None else vocabulary) - {*RESERVED})]
    ids = {word: index for index, word in enumerate(words) if index < UNKNOWN or word in frequent}
    return words, np.array([ids.get(word, UNKNOWN) for word in provisional], np.int32)[text]


def _count(text: Ints, vocabulary_size: int, order: int) -> tuple[Trie, Ints]:
    """The text's n-grams, and how often each occurs."""
    trie = Trie.of_unigrams(vocabulary_size)
    seen = [np.bincount(text, minlength=vocabulary_size)]
    ending = text  # (position,) the node of the n-gram that ends here; -1 if the sentence is short
    for _ in range(1, order):
        at = np.flatnonzero((ending[:-1] >= 0) & (text[1:] != START)) + 1
        keys = ending[at - 1].astype(np.int64) * vocabulary_size + text[at]
        keys, inverse, times = np.unique(keys, return_inverse=True, return_counts=True)
        suffix = np.empty(len(keys), np.int32)
        suffix[inverse] = ending[at]
        ending = np.full(len(text), -1, np.int32)
        ending[at] = trie.size + inverse
        trie = trie.extended(keys // vocabulary_size, suffix)
        seen.append(times)
    return trie, np.concatenate(seen, dtype=np.int32)


def _order_discounts(adjusted: NDArray[np.int64]) -> Floats:
    """Chen and Goodman's estimate, where the data allow it."""
    n = np.bincount(np.minimum(adjusted, 5), minlength=6)
    if n[1:4].all():
        k = np.arange(1, 4)
        discounts = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:5] / n[1:4]
        if (discounts > 0).all():
            return np.append(0, discounts)
    return np.array(FALLBACK_DISCOUNTS)


def _adjusted_counts(trie: Trie, seen: Ints) -> NDArray[np.int64]:
    """Each longer n-gram of the trie counts once towards its suffix; a pruned one, in full.

    With none pruned, these are Kneser-Ney's counts of distinct left neighbours.
    """
    adjusted = (seen - np.bincount(trie.suffix, seen - 1, trie.size)).astype(np.int64)
    adjusted[: START + 1] = 0
    return adjusted


def discounts(trie: Trie, seen: Ints) -> list[Floats]:
    """For each order of an unpruned trie, what is taken from counts of 0, 1, 2 and more."""
    adjusted = _adjusted_counts(trie, seen)
    return [_order_discounts(adjusted[level]) for level in trie.levels]


def smooth(trie: Trie, seen: Ints, by_order: list[Floats]) -> tuple[Floats, Floats]:
    """Log probabilities, and the log back-off weights that hold if nothing was pruned."""
    adjusted, discount = _adjusted_counts(trie, seen), np.zeros(trie.size)
    for level, by_count in zip(trie.levels, by_order, strict=True):
        discount[level] = by_count[np.minimum(adjusted[level], 3)]
    pruned = seen - trie.sum_children(seen)  # (context,) occurrences before a word not listed
    pruned[0] = 0
    total = np.maximum(trie.sum_children(adjusted) + pruned, 1)
    freed = trie.sum_children(discount)
    backoff = np.where(freed > 0, freed / total, 1)
    prob = (adjusted - discount) / total[trie.parent]
    prob[0] = 1 / (trie.bounds[1] - 2)  # uniform over all words but <eps> and <s>
    for level in trie.levels:
        prob[level] += backoff[trie.parent[level]] * prob[trie.suffix[level]]
    log_prob = np.log(prob)
    log_prob[START] = LOG_ZERO
    return log_prob, np.log(backoff)
