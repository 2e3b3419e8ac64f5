import pytest
import torch
from hypothesis import Phase, settings

from rescoring.fsa import choose_engine

settings.register_profile("repeatable", deadline=None, derandomize=True, max_examples=60, phases=[Phase.generate])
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
