import numpy as np
import pytest

from rescoring.errors import InputError
from rescoring.lm import estimate, interpolate, mixture_weights


def test_listed_ngrams_get_the_weighted_mean(make_text):
    texts = make_text(60), make_text(60, seed=1)
    vocabulary = {f"w{index}" for index in range(60)}
    one, other = (estimate(text, 3, vocabulary) for text in texts)
    mixed = interpolate([one, other], [1, 3])
    for sentence in texts[0] + texts[1]:
        mean = 0.25 * np.exp(one.log_probs(sentence)) + 0.75 * np.exp(other.log_probs(sentence))
        np.testing.assert_allclose(mixed.log_probs(sentence), np.log(mean), atol=1e-5)


@pytest.mark.parametrize("orders", [(4, 2), (1, 3), (1, 1)])
@pytest.mark.parametrize("weights", [(0.3, 0.7), (0, 1)])
def test_unlike_vocabularies_sum_to_one(make_text, distributions, orders, weights):
    one = estimate([*make_text(80, words=20), ["only"]], orders[0])
    other = estimate(make_text(80, seed=1), orders[1], min_count=2)
    mixed = interpolate([one, other], weights)
    assert set(mixed.words) == {*one.words, *other.words}
    np.testing.assert_allclose(distributions(mixed).sum(axis=1), 1, atol=1e-5)


def test_fitted_weights_beat_a_grid_search(make_text):
    vocabulary = {f"w{index}" for index in range(60)}
    models = [estimate(make_text(50, seed=order), order, vocabulary) for order in (1, 3)]
    held_out = make_text(50, seed=9)
    prob = np.exp([np.concatenate([lm.log_probs(s) for s in held_out]) for lm in models])
    best = max(np.linspace(0, 1, 1001), key=lambda w: np.log([w, 1 - w] @ prob).sum())
    assert mixture_weights(models, held_out) == pytest.approx([best, 1 - best], abs=2e-3)


def test_a_model_gets_no_credit_for_words_that_only_others_know():
    knows, ignorant = estimate([["a", "b"]], 1), estimate([["<unk>"] * 50], 1)
    assert mixture_weights([knows, ignorant], [["a", "b"]])[0] > 0.99


@pytest.mark.parametrize("weights", [[1], [0, 0], [-1, 2], [np.nan, 1]])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        interpolate([estimate([["a"]])] * 2, weights)
