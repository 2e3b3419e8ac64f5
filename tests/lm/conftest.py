import numpy as np
import pytest

from rescoring.lm import END


@pytest.fixture(scope="session")
def make_text():
    """Sentences from a second-order source with Zipfian words, so all counts of counts occur."""

    def make(sentences, words=60, seed=0, prefix="w"):
        random = np.random.default_rng(seed)
        text = []
        for _ in range(sentences):
            ids = [0, 0]
            for _ in range(random.integers(0, 9)):
                shift = (3 * ids[-1] + ids[-2] % 2) * (random.random() < 0.6)
                ids.append((int(random.zipf(1.7)) + shift) % words)
            text.append([f"{prefix}{index}" for index in ids[2:]])
        return text

    return make


@pytest.fixture(scope="session")
def distributions():
    """(state, word) The probability of every word that can be predicted, in every state."""

    def table(lm):
        states, labels = np.mgrid[: len(lm.grammar.backoff_state), END : len(lm.words)]
        return np.exp(lm.grammar.step(states.ravel(), labels.ravel())[0]).reshape(states.shape)

    return table
