import numpy as np
import pytest

from rescoring.audio import Waveform
from rescoring.prosody.frames import RATE, extract


def rate(samples):
    return extract([Waveform(samples, 16000)])[0][0, :, RATE].numpy()


@pytest.mark.parametrize("syllables", [2, 4, 7])
def test_rate_counts_syllables_a_second(synthesize, syllables):
    samples, _ = synthesize(110, seconds=4, syllables_per_second=syllables)
    assert rate(samples)[50:-50].mean() == pytest.approx(syllables, rel=0.15)


def test_rate_does_not_depend_on_gain(synthesize):
    samples, _ = synthesize(110)
    np.testing.assert_allclose(rate(samples * 1e-3), rate(samples), atol=1e-3)


def test_bursts_of_noise_are_no_syllables():
    noise = np.random.default_rng(0).normal(0, 0.1, 32000)
    assert not rate(noise * np.sin(np.arange(32000) * np.pi / 4000) ** 2).any()
