"""Synthetic speech of known F0."""

import numpy as np
import pytest
from scipy import signal

VOWELS = [
    (730, 1090, 2440),
    (270, 2290, 3010),
    (530, 1840, 2480),
    (300, 870, 2240),
    (570, 840, 2410),
]


def synthesize(f0_hz, rate=16000, seconds=2.0, syllables_per_second=4.0, vowel=0):
    """Harmonics of a gliding F0 under fixed formants; also the true F0 of each frame."""

    def contour(time):
        return f0_hz * 2 ** (0.25 * np.sin(2 * np.pi * 0.9 * time))

    time = np.arange(round(seconds * rate)) / rate
    f0 = contour(time)
    phase = 2 * np.pi * (np.cumsum(f0) - f0 / 2) / rate
    samples = np.zeros_like(time)
    for harmonic in range(1, int(3900 / f0.max()) + 1):
        s = 1j * harmonic * f0
        gain = np.prod([f**2 / (s**2 + 90 * s + f**2) for f in VOWELS[vowel]], axis=0)
        samples += (gain * np.exp(1j * harmonic * phase)).imag / harmonic
    samples *= 0.6 - 0.4 * np.cos(2 * np.pi * syllables_per_second * time)
    truth = contour((np.arange(round(seconds * 100)) + 0.5) / 100)
    return (0.1 * samples / samples.std()).astype(np.float32), truth


def degrade(samples, condition):
    """16 kHz samples under a condition, and their new sampling rate."""
    rate = 16000
    if "telephone" in condition:
        band = signal.butter(6, (300, 3400), "bandpass", fs=rate, output="sos")
        samples, rate = signal.sosfiltfilt(band, samples)[::2], 8000
    if "noisy" in condition:  # 5 dB below the speech
        noise = np.random.default_rng(0).standard_normal(len(samples))
        samples = samples + noise * samples.std() * 10 ** (-5 / 20)
    return samples.astype(np.float32), rate


@pytest.fixture(name="synthesize")
def synthesize_fixture():
    return synthesize


@pytest.fixture(name="degrade")
def degrade_fixture():
    return degrade
