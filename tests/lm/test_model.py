import numpy as np
import pytest

from rescoring.lm import EPSILON, UNKNOWN, estimate


def test_many_strings_score_as_each_alone(make_text):
    lm, text = estimate(make_text(100), 3), [[], *make_text(20, seed=1), []]
    labels = [lm.ids.get(word, UNKNOWN) for sentence in text for word in sentence]
    offsets = np.cumsum([0, *map(len, text)])
    expected = [lm.log_probs(sentence).sum() for sentence in text]
    np.testing.assert_allclose(lm.sentence_log_probs(labels, offsets), expected)
    np.testing.assert_allclose(lm.sentence_log_probs(labels, offsets[5:9]), expected[5:8])
    assert lm.sentence_log_probs([], [0]).shape == (0,)


def test_epsilons_cost_nothing():
    lm = estimate([["a", "b"]])
    labels = [lm.ids["a"], EPSILON, lm.ids["b"]]
    assert lm.sentence_log_probs(labels, [0, 3]) == pytest.approx(lm.log_probs(["a", "b"]).sum())


def test_offsets_past_the_labels_are_refused():
    with pytest.raises(ValueError, match="offsets"):
        estimate([["a"]]).sentence_log_probs([4], [0, 2])


def test_only_contexts_that_are_continued_are_states():
    lm = estimate([["a", "b"]], 3)
    # The empty context, <s>, a, b, <s> a, a b.
    assert len(lm.grammar.backoff_state) == 6
    _, (after_unknown, after_b) = lm.grammar.step([lm.grammar.start] * 2, [UNKNOWN, lm.ids["b"]])
    assert lm.grammar.step([after_unknown], [lm.ids["b"]])[1] == after_b
