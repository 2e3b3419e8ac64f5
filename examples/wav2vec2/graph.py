"""A decoding graph, HLG, for a CTC model of letters, built as icefall's `compile_hlg.py` does."""

from collections.abc import Mapping

import k2
import numpy as np
import torch
from numpy.typing import ArrayLike

from rescoring.lm import END, UNKNOWN, NgramLM

SEPARATOR = "|"  # wav2vec2 emits it after each word


def _fsa(
    source: ArrayLike, target: ArrayLike, label: ArrayLike, aux_label: ArrayLike, score: ArrayLike
) -> k2.Fsa:
    bits = np.asarray(score, np.float32).view(np.int32)
    arcs = np.stack([source, target, label, bits, aux_label], axis=1).astype(np.int32)
    arcs = torch.from_numpy(arcs[np.argsort(source, kind="stable")])
    return k2.arc_sort(k2.Fsa(arcs[:, :4].contiguous(), arcs[:, 4].contiguous()))


def _grammar(lm: NgramLM, backoff_word: int) -> k2.Fsa:
    """G. Its words have the ids of `lm`; back-off arcs read `#0` and write nothing."""
    grammar = lm.grammar
    final = len(grammar.backoff_state)
    number = np.arange(final)  # k2 starts in state 0
    number[[0, grammar.start]] = grammar.start, 0
    source = np.repeat(number, np.diff(grammar.first_arc))
    ends = grammar.label == END
    target = np.where(ends, final, number[grammar.next_state])
    label = np.where(ends, -1, grammar.label)
    backs = grammar.backoff_state >= 0
    return _fsa(
        np.append(source, number[backs]),
        np.append(target, number[grammar.backoff_state[backs]]),
        np.append(label, np.full(backs.sum(), backoff_word)),
        np.append(label, np.zeros(backs.sum())),
        np.append(grammar.score, grammar.backoff_score[backs]),
    )


def _lexicon(
    lm: NgramLM, tokens: Mapping[str, int], backoff_token: int, backoff_word: int
) -> k2.Fsa:
    """L. The separator keeps a word from being another's prefix, so only `#0` disambiguates."""
    arcs = [(0, 0, backoff_token, backoff_word), (0, 0, tokens[SEPARATOR], 0)]
    states, spelled = 1, set()
    for word_id, word in enumerate(lm.words):
        letters = word.upper()
        if word_id <= UNKNOWN or letters in spelled or not set(letters) <= tokens.keys():
            continue
        spelled.add(letters)
        arcs.append((0, states, tokens[letters[0]], word_id))
        for letter in letters[1:]:
            arcs.append((states, states + 1, tokens[letter], 0))
            states += 1
        arcs.append((states, 0, tokens[SEPARATOR], 0))
        states += 1
    arcs.append((0, states, -1, -1))
    return _fsa(*np.array(arcs).T, np.zeros(len(arcs)))


def compile_hlg(lm: NgramLM, tokens: Mapping[str, int]) -> k2.Fsa:
    """Labels are tokens, `aux_labels` the ids of `lm.words`. Words that the letters cannot spell
    are left out."""
    backoff_token, backoff_word = max(tokens.values()) + 1, len(lm.words)
    lexicon = _lexicon(lm, tokens, backoff_token, backoff_word)
    lg = k2.connect(k2.compose(lexicon, _grammar(lm, backoff_word)))
    lg = k2.connect(k2.determinize(lg))
    lg.labels = lg.labels.masked_fill(lg.labels == backoff_token, 0)
    lg = k2.connect(k2.remove_epsilon(lg))
    lg.aux_labels = lg.aux_labels.remove_values_eq(0)
    hlg = k2.compose(k2.ctc_topo(backoff_token - 1), k2.arc_sort(lg), inner_labels="tokens")
    hlg = k2.arc_sort(k2.connect(hlg))
    hlg.lm_scores = hlg.scores.clone()
    return hlg
