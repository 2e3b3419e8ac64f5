from itertools import product

import numpy as np
import pytest

from rescoring.lm import estimate
from rescoring.tasks.act_decoding import Evidence, act_posteriors, grammar_token, tune


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("source", ["lm", "tagger"])
def test_posteriors_equal_the_sum_over_all_act_sequences(engine, order, source):
    random = np.random.default_rng(order)
    tokens = [grammar_token(act, new) for act in range(3) for new in (False, True)]
    grammar = estimate([random.choice(tokens, 60).tolist()], order, tokens)
    new, scores = np.array([True, False, True, True]), random.normal(size=(4, 3))
    log_prior, expected = np.log([0.2, 0.3, 0.5]), np.zeros((4, 3))
    for acts in product(range(3), repeat=4):
        context = grammar.log_probs([*map(grammar_token, acts, new)])[:-1].sum()
        context -= log_prior[list(acts)].sum() * (source == "tagger")
        expected[range(4), acts] += np.exp(0.8 * scores[range(4), acts].sum() + 0.6 * context)
    expected /= expected.sum(axis=1, keepdims=True)

    twice = Evidence([4, 4], np.tile(new, 2), {source: np.tile(scores, (2, 1))})
    found = act_posteriors(twice, {source: 0.8, "grammar": 0.6}, grammar, log_prior, engine)
    np.testing.assert_allclose(found, np.tile(expected, (2, 1)), atol=1e-4)


def test_tuning_finds_the_least_loss_among_weights_of_zero_or_more():
    found = tune(lambda w: (w["a"] - 1.3) ** 2 + (w["b"] + 1) ** 2, {"a": 0.7, "b": 0.7})
    assert found == pytest.approx({"a": 1.3, "b": 0.0})
