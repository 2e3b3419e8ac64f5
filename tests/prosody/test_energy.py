import numpy as np
import pytest
from scipy import signal

from rescoring.audio import Waveform
from rescoring.prosody.frames import ENERGY, extract


def energy(samples, rate):
    return extract([Waveform(samples, rate)])[0][0, 5:-5, ENERGY].numpy()


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
@pytest.mark.parametrize("hertz", [150, 1000, 3000])
def test_sine_has_its_mean_square_whatever_its_offset(rate, hertz):
    sine = 0.1 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)
    np.testing.assert_allclose(energy(sine + 0.3, rate), 10 * np.log10(0.1**2 / 2), atol=0.1)


def test_8_and_16_khz_copies_of_wideband_sound_agree():
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    narrow = signal.resample_poly(noise, 1, 2)
    np.testing.assert_allclose(energy(narrow, 8000), energy(noise, 16000), atol=0.2)
