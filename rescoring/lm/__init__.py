"""Back-off n-gram language models. Hidden events are ordinary tokens here."""

from rescoring.fsa.grammar import EPSILON
from rescoring.lm.arpa import read_arpa, write_arpa
from rescoring.lm.interpolation import interpolate, mixture_weights
from rescoring.lm.kneser_ney import estimate
from rescoring.lm.model import NgramLM
from rescoring.lm.pruning import prune
from rescoring.lm.trie import END, START, UNKNOWN

__all__ = [
    "END",
    "EPSILON",
    "START",
    "UNKNOWN",
    "NgramLM",
    "estimate",
    "interpolate",
    "mixture_weights",
    "prune",
    "read_arpa",
    "write_arpa",
]
