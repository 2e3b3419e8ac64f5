import itertools
import math

import numpy as np
import pytest

from rescoring.fsa import EXACT
from rescoring.lm import UNKNOWN, estimate, read_arpa, write_arpa
from rescoring.tasks.event_lm import EventLM
from rescoring.tasks.event_set import Event

EVENTS = (Event("", ""), Event(",", ","), Event(".", "."), Event("?", "?"))
TEXT = [
    "we sail , you row .",
    "you sail . <turn> we row",
    "we row , we sail .",
    "you row you sail .",
]
LM = estimate([line.split() for line in TEXT], order=3)  # it lacks the question mark


def interleaved(words, events, observed):
    tokens = zip(words, (EVENTS[event].token for event in events), observed, strict=True)
    return [token for triple in tokens for token in triple if token]


def test_posteriors_match_the_sum_over_all_event_sequences(engine):
    strings = [(["you", "sail", "we", "row"], ["", "<turn>", "", ""]), (["we", "row"], ["", ""])]
    scores = np.random.default_rng(0).normal(size=(6, 4))
    expected, first = np.zeros((6, 4)), 0
    for words, observed in strings:
        rows = first + np.arange(len(words))
        for events in itertools.product(range(3), repeat=len(words)):
            log_prob = LM.log_probs(interleaved(words, events, observed))[:-1].sum()
            expected[rows, events] += math.exp(log_prob + scores[rows, events].sum())
        first += len(words)
    lm = EventLM(LM, EVENTS)
    words, observed = ([token for string in strings for token in string[k]] for k in (0, 1))
    found = lm.posteriors(
        [4, 2], lm.labels(words), lm.observed_labels(observed), scores, engine, EXACT
    )
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-5)


def test_totals_sum_over_events_and_take_an_empty_string(engine):
    words, scores = ["we", "sail", "you"], np.random.default_rng(1).normal(size=(3, 4))
    alone, heard = [], []
    for events in itertools.product(range(3), repeat=3):
        alone.append(LM.log_probs(interleaved(words, events, [""] * 3)).sum())
        heard.append(alone[-1] + scores[range(3), events].sum())
    lm, empty = EventLM(LM, EVENTS), LM.log_probs([]).sum()
    found = lm.totals([0, 3], lm.labels(words), scores, engine)
    expected = [[empty, np.logaddexp.reduce(alone)], [empty, np.logaddexp.reduce(heard)]]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_composed_scores_equal_kenlms(engine, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    write_arpa(LM, tmp_path / "lm.arpa")
    oracle, lm = kenlm.Model(str(tmp_path / "lm.arpa")), EventLM(LM, EVENTS[:1])
    for words in itertools.product(["we", "you", "sail", "row"], repeat=3):
        (total,), _ = lm.totals([3], lm.labels(words), None, engine)
        assert total / math.log(10) == pytest.approx(oracle.score(" ".join(words)), abs=1e-4)


def test_words_are_matched_across_case_and_spelling():
    lm = EventLM(estimate([["MISTER", "COLOUR", "FOR", "OKAY", "<COMMA>"]], order=1), EVENTS)
    found = [lm.lm.words[label] for label in lm.labels(["mr", "color", "ok", "four"])]
    assert found == ["MISTER", "COLOUR", "OKAY", "<unk>"]
    assert lm.lm.words[lm.event_labels[1]] == "<COMMA>"


@pytest.mark.parametrize(
    ("unknown", "expected"), [("", -7), ("-0.5 <unk>\n", -3), ("-5 <unk>\n", -5)]
)
def test_an_unknown_word_is_neither_banned_nor_favoured(tmp_path, unknown, expected):
    grams = f"-99 <s>\n-1 </s>\n-1 common\n-3 rare\n{unknown}"
    text = f"\\data\\\nngram 1={len(grams.splitlines())}\n\n\\1-grams:\n{grams}\n\\end\\\n"
    (tmp_path / "lm.arpa").write_text(text)
    lm = EventLM(read_arpa(tmp_path / "lm.arpa"), EVENTS[:1])
    score = lm.lm.unigram_log_probs[UNKNOWN] + lm.word_scores(lm.labels(["zanzibar"]))[0]
    assert score / math.log(10) == pytest.approx(expected, abs=1e-4)
