from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import Phase, settings

from rescoring import load_model
from rescoring.cli import main
from rescoring.fsa import choose_engine

settings.register_profile(
    "repeatable", deadline=None, derandomize=True, max_examples=60, phases=[Phase.generate]
)
settings.load_profile("repeatable")


@pytest.fixture(
    scope="session",
    params=[
        ("embedded", "cpu"),
        pytest.param(("k2", "cpu"), marks=pytest.mark.k2),
        pytest.param(("k2", "cuda"), marks=pytest.mark.k2),
    ],
    ids="-".join,
)
def engine(request):
    name, device = request.param
    if name == "k2":
        pytest.importorskip("k2")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return choose_engine(name, device)


@pytest.fixture(scope="session")
def english():
    return load_model()


@pytest.fixture(scope="session")
def example():
    """The stem of the example's files."""
    return Path(__file__).parents[1] / "examples" / "ferry"


@pytest.fixture
def run(capsys):
    """The command line; gives its exit status, its output and the lines of its errors."""

    def command(*arguments):
        status = main([*map(str, arguments), "--quiet"])
        printed = capsys.readouterr()
        return status, printed.out, printed.err.splitlines()

    return command


@pytest.fixture(scope="session")
def speak():
    """A hummed stand-in for speech: a tone for each (start, end, F0), and faint noise between."""

    def samples(spans, seconds, rate=8000):
        time = np.arange(round(seconds * rate)) / rate
        sound = np.random.default_rng(0).normal(0, 1e-4, len(time))
        for start, end, f0 in spans:
            inside = (time >= start) & (time < end)
            sound[inside] += (
                sum(np.sin(2 * np.pi * f0 * k * time[inside]) / k for k in range(1, 6)) / 10
            )
        return sound.astype(np.float32)

    return samples
