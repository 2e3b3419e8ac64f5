"""Relative-entropy pruning to a size."""

import numpy as np
from numpy.typing import NDArray

from rescoring.errors import InputError
from rescoring.lattice import Floats
from rescoring.lm.kneser_ney import discounts, smooth
from rescoring.lm.model import NgramLM
from rescoring.lm.trie import END, START, Trie, from_grammar, leftovers, normalising_backoffs

# The training text overstates what an n-gram seen once is worth. Of 1, 0.6 and 0.3, this gave
# the lowest perplexity for a file's size on LibriSpeech dev-other.
_SINGLETON_TRUST = 0.3


def prune(lm: NgramLM, max_ngrams: int) -> NgramLM:
    """The model with at most `max_ngrams` n-grams, counting the unigrams, which all stay."""
    if max_ngrams < lm.counts[0]:
        raise InputError(
            f"{max_ngrams} n-grams cannot hold the model's {lm.counts[0]} words; "
            "allow more, or use a smaller vocabulary"
        )
    if sum(lm.counts) <= max_ngrams:
        return lm
    trie, log_prob, _ = from_grammar(lm.grammar, lm.counts)
    if lm.occurrences is None:
        keep = _best(trie, _losses(trie, log_prob, _history_probs(trie, log_prob)), max_ngrams)
        trie, log_prob = trie.subset(keep), log_prob[keep]
    else:
        # Kneser-Ney's lower orders describe only what the higher ones leave out. So they cannot
        # say how common a history is, and they must take over the counts of what is pruned.
        seen = np.insert(lm.occurrences, 0, 0)
        trust = np.where(seen == 1, _SINGLETON_TRUST, 1)
        keep = _best(trie, trust * _losses(trie, log_prob, seen), max_ngrams)
        trie, by_order = trie.subset(keep), discounts(trie, seen)
        log_prob = smooth(trie, seen[keep], by_order)[0]
    return NgramLM.from_trie(lm.words, trie, log_prob, normalising_backoffs(trie, log_prob))


def _history_probs(trie: Trie, log_prob: Floats) -> Floats:
    """By the chain rule. A sentence starts as often as one ends."""
    joint = log_prob.copy()
    joint[START] = joint[END]
    for level in trie.levels[1:]:
        joint[level] += joint[trie.parent[level]]
    return np.exp(joint)


def _losses(trie: Trie, log_prob: Floats, history: NDArray) -> Floats:
    """The relative entropy that dropping each n-gram alone would cost (Stolcke 1998)."""
    here, below = (mass[trie.parent] for mass in leftovers(trie, log_prob))
    prob, lower_log_prob = np.exp(log_prob), log_prob[trie.suffix]
    new_backoff = np.log((here + prob) / (below + np.exp(lower_log_prob)))
    own = prob * (log_prob - lower_log_prob - new_backoff)
    return history[trie.parent] * (own + here * (np.log(here / below) - new_backoff))


def _best(trie: Trie, loss: Floats, size: int) -> NDArray[np.bool_]:
    """The root and the `size` n-grams dearest to lose, with their prefixes and suffixes."""
    worth = loss.copy()
    for level in trie.levels[:0:-1]:
        own = worth[level].copy()
        np.maximum.at(worth, trie.parent[level], own)
        np.maximum.at(worth, trie.suffix[level], own)
    worth[: trie.bounds[1]] = np.inf
    threshold = -np.partition(-worth, size)[size]
    keep = worth > threshold
    # Ties go to the earlier node, so a prefix or suffix is taken before what needs it.
    keep[np.flatnonzero(worth == threshold)[: size + 1 - keep.sum()]] = True
    return keep
