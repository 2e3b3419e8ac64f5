"""Static linear interpolation, and its weights.

A model gives no probability to a word that only others know, so that each one, and hence the
mixture, sums to one over the joint vocabulary. In its history that word is `<unk>`.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from rescoring.errors import InputError
from rescoring.lattice import Floats
from rescoring.lm.model import NgramLM
from rescoring.lm.trie import (
    LOG_ZERO,
    RESERVED,
    START,
    UNKNOWN,
    build_trie,
    from_grammar,
    normalising_backoffs,
)

_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-6


def interpolate(models: Sequence[NgramLM], weights: ArrayLike) -> NgramLM:
    """One back-off model: exact on each n-gram that any model lists, renormalised elsewhere."""
    shares = np.array(weights, np.float64)
    if shares.shape != (len(models),) or (shares < 0).any() or not 0 < shares.sum() < np.inf:
        raise InputError(
            f"{len(models)} models cannot be mixed with weights {shares.tolist()}; "
            "give each a weight of 0 or more, and not all 0"
        )
    words = list(dict.fromkeys(chain.from_iterable(model.words for model in models)))
    ids = {word: index for index, word in enumerate(words)}
    rows: list[list[np.ndarray]] = [[] for _ in range(1, max(model.order for model in models))]
    for model in models:
        joint_id = np.array([ids[word] for word in model.words], np.int32)
        own = from_grammar(model.grammar, model.counts)[0]
        for order_rows, level in zip(rows, own.levels[1:], strict=False):
            if level.start < level.stop:
                order_rows.append(joint_id[own.rows(level)])
    trie = build_trie(len(words), [np.concatenate(parts) for parts in rows if parts])[0]

    prob = np.zeros(trie.size)
    for model, share in zip(models, shares / shares.sum(), strict=True):
        label = np.array([model.ids.get(word, UNKNOWN) for word in words], np.int32)[trie.word]
        known = (label != UNKNOWN) | (trie.word == UNKNOWN)
        state = np.zeros(trie.size, np.int32)  # the model's, after each n-gram
        for level in trie.levels:
            score, state[level] = model.grammar.step(state[trie.parent[level]], label[level])
            prob[level] += share * known[level] * np.exp(score)
    prob[trie.word == START] = 0
    log_prob = np.log(np.maximum(prob, np.exp(LOG_ZERO)))
    return NgramLM.from_trie(words, trie, log_prob, normalising_backoffs(trie, log_prob))


def mixture_weights(models: Sequence[NgramLM], sentences: Iterable[Sequence[str]]) -> Floats:
    """The weights under which held-out `sentences` are likeliest, by expectation maximisation."""
    text = list(sentences)
    if not text:
        raise InputError("there is no held-out text to fit the mixture on; give some sentences")
    tokens = [token for sentence in text for token in (*sentence, RESERVED[2])]
    known = np.array([[token in model.ids for token in tokens] for model in models])
    prob = np.exp([np.concatenate([model.log_probs(s) for s in text]) for model in models])
    prob *= known | ~known.any(axis=0)  # (model, token)
    prob = np.maximum(prob, np.exp(LOG_ZERO))
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_MAX_ITERATIONS):
        previous, weights = weights, weights * (prob / (weights @ prob)).mean(axis=1)
        if np.abs(weights - previous).max() < _TOLERANCE:
            break
    return weights
