from collections import Counter
from functools import cache

import numpy as np
import pytest

from rescoring.errors import InputError
from rescoring.lm import UNKNOWN, estimate


def slow_kneser_ney(text, order):
    """P(word | history), straight from Heafield et al. 2013, section 3."""
    padded = [("<s>", *sentence, "</s>") for sentence in text]
    seen = Counter(
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )
    left_neighbours = Counter(ngram[1:] for ngram in seen)
    del seen[("<s>",)]
    adjusted = {
        g: count if len(g) == order or g[0] == "<s>" else left_neighbours[g]
        for g, count in seen.items()
    }
    vocabulary = {g[0] for g in seen if len(g) == 1} | {"<unk>"}

    @cache
    def discounts(n):
        t = Counter(count for g, count in adjusted.items() if len(g) == n)
        if t[1] and t[2] and t[3]:
            d = [k - (k + 1) * t[1] * t[k + 1] / ((t[1] + 2 * t[2]) * t[k]) for k in (1, 2, 3)]
            if min(d) > 0:
                return [0, *d]
        return [0, 0.5, 1, 1.5]

    def prob(word, history):
        word = word if word in vocabulary else "<unk>"
        lower = prob(word, history[1:]) if history else 1 / len(vocabulary)
        after = {g[-1]: count for g, count in adjusted.items() if g[:-1] == history}
        if not after:
            return lower
        d, own = discounts(len(history) + 1), after.get(word, 0)
        freed = sum(d[min(count, 3)] for count in after.values())
        return (own - d[min(own, 3)] + freed * lower) / sum(after.values())

    return prob


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("size", [3, 300])
def test_probabilities_equal_the_textbook_formula(make_text, order, size):
    text = make_text(size, words=150)
    lm, prob = estimate(text, order), slow_kneser_ney(text, order)
    for sentence in [*text[:8], *make_text(12, seed=1), ["never", "w1"]]:
        tokens = ("<s>", *sentence, "</s>")
        expected = [
            prob(tokens[i], tokens[max(0, i - order + 1) : i]) for i in range(1, len(tokens))
        ]
        np.testing.assert_allclose(lm.log_probs(sentence), np.log(expected), atol=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("size", [0, 1, 12, 400])
def test_every_context_sums_to_one(make_text, distributions, order, size):
    table = distributions(estimate(make_text(size), order, vocabulary={"w1", "w2", "w4", "unseen"}))
    assert table.min() > 0
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-5)


def test_a_shared_vocabulary_gives_shared_ids():
    one = estimate([["b", "x"]], vocabulary=["b", "a", "<unk>", "c"])
    other = estimate([["c", "c", "a"]], vocabulary={"a", "b", "c"}, min_count=2)
    assert one.words == other.words == ("<eps>", "<s>", "</s>", "<unk>", "a", "b", "c")


@pytest.mark.parametrize("options", [{"min_count": 2}, {"vocabulary": {"a"}}])
def test_rare_and_unlisted_words_are_counted_as_unknown(options):
    lm = estimate([["a", "x"], ["a", "y"]], 2, **options)
    twin = estimate([["a", "<unk>"], ["a", "<unk>"]], 2)
    assert lm.words == twin.words
    assert lm.unigram_log_probs[UNKNOWN] == twin.unigram_log_probs[UNKNOWN]
    np.testing.assert_array_equal(lm.log_probs(["a", "z"]), twin.log_probs(["a", "z"]))


def test_sentence_marks_in_the_text_are_refused():
    with pytest.raises(InputError, match="reserved"):
        estimate([["<s>", "a", "</s>"]])


def test_an_order_of_zero_is_refused():
    with pytest.raises(InputError, match="order of 0"):
        estimate([["a"]], 0)
