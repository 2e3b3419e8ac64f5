"""Batch operations on acyclic automata, on two engines."""

from importlib.util import find_spec
from typing import Protocol

from rescoring.errors import InputError
from rescoring.fsa import embedded
from rescoring.fsa.batch import EXACT, Fsas, Pruning
from rescoring.fsa.grammar import EPSILON, Grammar
from rescoring.lattice import Floats, Ints

__all__ = ["EPSILON", "EXACT", "Engine", "Fsas", "Grammar", "Pruning", "choose_engine"]


class Engine(Protocol):
    def compose(
        self, evidence: Fsas, grammar: Grammar, weight: float = 1.0, pruning: Pruning = EXACT
    ) -> tuple[Fsas, Ints]:
        """Add `weight` times the grammar's score to every path. Also gives, for each arc of the
        result, the arc of `evidence` that it came from."""

    def total_scores(self, fsas: Fsas) -> Floats:
        """The log of the sum over each automaton's paths."""

    def arc_posteriors(self, fsas: Fsas) -> Floats:
        """The probability that a path takes each arc."""

    def best_paths(self, fsas: Fsas) -> list[Ints]:
        """The arcs of each automaton's best path, in order; none if it has no path."""


def choose_engine(name: str = "auto", device: str = "cpu") -> Engine:
    """`auto` is k2 on CUDA where k2 is installed, else the embedded engine."""
    if name not in ("auto", "k2", "embedded"):
        raise InputError(f'there is no engine "{name}"; choose auto, k2 or embedded')
    if name == "embedded" or (
        name == "auto" and not (device.startswith("cuda") and find_spec("k2"))
    ):
        return embedded
    if not find_spec("k2"):
        raise InputError(
            "k2 is not installed; see https://k2-fsa.github.io/k2/installation, "
            "or use the embedded engine"
        )
    from rescoring.fsa.k2_engine import K2Engine

    return K2Engine(device)
