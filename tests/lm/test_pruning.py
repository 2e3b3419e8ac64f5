from dataclasses import replace

import numpy as np
import pytest

from rescoring.errors import InputError
from rescoring.lm import END, START, estimate, prune


@pytest.fixture(scope="module")
def lm(make_text):
    return estimate(make_text(1500), 4)


@pytest.mark.parametrize("with_counts", [True, False])
@pytest.mark.parametrize("extra", [0, 1, 200, 3000])
def test_the_size_is_met_and_every_context_sums_to_one(lm, distributions, with_counts, extra):
    pruned = prune(lm if with_counts else replace(lm, occurrences=None), lm.counts[0] + extra)
    assert pruned.words == lm.words
    assert sum(pruned.counts[1:]) == extra
    np.testing.assert_allclose(distributions(pruned).sum(axis=1), 1, atol=1e-5)


def test_counts_give_a_better_model_than_probabilities_alone(lm, make_text):
    held_out = make_text(1500, seed=1)
    counted, blind = (
        sum(pruned.log_probs(sentence).sum() for sentence in held_out)
        for pruned in (prune(lm, 300), prune(replace(lm, occurrences=None), 300))
    )
    assert counted > blind


def test_lower_orders_take_over_the_pruned_counts(lm, make_text):
    """With only unigrams left they follow frequency, not the number of left neighbours."""
    frequency = np.exp(estimate(make_text(1500), 1).unigram_log_probs)
    assert np.abs(np.exp(lm.unigram_log_probs) - frequency).max() > 0.05
    pruned = prune(lm, lm.counts[0])
    np.testing.assert_allclose(np.exp(pruned.unigram_log_probs), frequency, atol=1e-3)


def test_the_bigrams_kept_are_those_whose_loss_costs_most(make_text, distributions):
    lm = replace(estimate(make_text(100, words=12), 2), occurrences=None)

    def bigrams(model):
        grammar = model.grammar
        return {
            (word, int(label)): state
            for word, state in enumerate(grammar.next_state[: model.counts[0]], 1)
            if state
            for label in grammar.label[grammar.first_arc[state] : grammar.first_arc[state + 1]]
        }

    table, listed, loss = distributions(lm), bigrams(lm), {}
    for (history, word), state in listed.items():
        kept = [w - END for h, w in listed if h == history and w != word]
        after = table[0] * (1 - table[state, kept].sum()) / (1 - table[0, kept].sum())
        after[kept] = table[state, kept]
        weight = table[0, 0 if history == START else history - END]
        loss[history, word] = weight * table[state] @ np.log(table[state] / after)
    assert set(bigrams(prune(lm, lm.counts[0] + 20))) == set(sorted(loss, key=loss.get)[-20:])


def test_a_size_below_the_vocabulary_is_refused(lm):
    with pytest.raises(InputError, match="smaller vocabulary"):
        prune(lm, 5)
