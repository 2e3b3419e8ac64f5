"""A lattice pruned, and folded so that each word knows when the next one starts."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from rescoring.fsa import Fsas, embedded
from rescoring.fsa.search import arc_deficits
from rescoring.lattice import Floats, Ints, Lattice, connected
from rescoring.spelling import is_word, normal_form
from rescoring.streams import Flags
from rescoring.tasks.weights import ACOUSTIC, FIRST_LM, WORDS

log = logging.getLogger(__name__)

MOST_ARCS = 400_000  # that are rescored in one lattice
_ARCS_PER_SECOND, _LEAST_ARCS, _UNTIMED_ARCS = 500, 2000, 20_000
_MOST_RUNS = 32
_ROUNDING = 1e-6
# A run of wordless arcs from some node: where it ends; by how much the first pass's best way there
# falls short of the node's best continuation; its scores; its first arc; and the rest of it.
_RUN = np.dtype(
    [
        ("node", "i8"),
        ("slack", "f8"),
        ("score", "f8"),
        ("acoustic", "f8"),
        ("lm", "f8"),
        ("arc", "i4"),
        ("rest", "i4"),
    ]
)


def ranges(first: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index of every range `first[i] : end[i]`, as its `i` and itself."""
    owner = np.repeat(np.arange(len(first)), end - first)
    return owner, np.arange(len(owner)) + (end - np.cumsum(end - first))[owner]


def arc_budget(lattice: Lattice) -> float:
    if lattice.times is None:
        return _UNTIMED_ARCS
    return max(_LEAST_ARCS, _ARCS_PER_SECOND * float(np.ptp(lattice.times)))


def word_arcs(lattice: Lattice) -> Flags:
    return np.array([is_word(word) for word in lattice.words])[lattice.label]


def first_pass_deficits(lattice: Lattice, acoustic_scale: float, word_penalty: float) -> Floats:
    score = acoustic_scale * lattice.acoustic + lattice.lm - word_penalty * word_arcs(lattice)
    return arc_deficits(Fsas.single(lattice.source, lattice.target, lattice.label, score))


def pruned(lattice: Lattice, deficits: Floats, most: float) -> tuple[Lattice, float]:
    """About `most` arcs, those on the first pass's best paths; and the beam that leaves them."""
    if len(deficits) <= most:
        return lattice, np.inf
    beam = float(np.partition(deficits, int(most))[int(most)]) + _ROUNDING
    kept = deficits <= beam
    if kept.sum() > 1.1 * most + 100:  # many ties: keep as many as fit, and one best path whole
        kept[np.argsort(deficits, kind="stable")[int(most) :]] = False
        fsas = Fsas.single(lattice.source, lattice.target, lattice.label, -deficits)
        kept[embedded.best_paths(fsas)[0]] = True
    return connected(lattice.with_arcs(kept), 0, lattice.num_nodes - 1), beam


@dataclass(frozen=True, eq=False)
class WordGraph:
    """A link is a word's arc and the best wordless run from there to a node at which a word
    starts, or to the end. The opening links, which come first, have a run and no word."""

    lattice: Lattice
    arc: Ints  # (link,) the word's arc; -1 in an opening link
    run: Ints  # (link,)
    runs: NDArray[np.void]
    best: Ints  # the links of the first pass's best path that have words

    @cached_property
    def next_node(self) -> Ints:
        return self.runs["node"][self.run].astype(np.int32)

    @cached_property
    def label(self) -> Ints:
        return np.append(self.lattice.label, np.int32(0))[self.arc]

    @cached_property
    def forms(self) -> list[str]:
        """(label,)"""
        return [normal_form(word) for word in self.lattice.words]

    @cached_property
    def form_number(self) -> Ints:
        """(link,) from 1, and the same for words that differ only in how they are written."""
        return (np.unique(self.forms, return_inverse=True)[1] + 1).astype(np.int32)[self.label]

    @cached_property
    def times(self) -> Floats:
        """(3, link): start, end and next start; NaN where unknown."""
        lattice = self.lattice
        if lattice.times is None:
            return np.full((3, len(self.arc)), np.nan)
        next_start = lattice.times[self.next_node]
        end = next_start if lattice.starts_only else lattice.times[lattice.target[self.arc]]
        last = self.next_node == lattice.num_nodes - 1
        times = np.stack(
            [lattice.times[lattice.source[self.arc]], end, np.where(last, np.nan, next_start)]
        )
        return np.where(self.arc < 0, np.nan, times)

    def first_pass(self, name: str) -> Floats:
        """Each link's `acoustic` or `lm` score."""
        return np.append(getattr(self.lattice, name), 0.0)[self.arc] + self.runs[name][self.run]

    def wordless_arcs(self, link: int) -> list[int]:
        arcs, run = [], self.runs[self.run[link]]
        while run["arc"] >= 0:
            arcs.append(int(run["arc"]))
            run = self.runs[run["rest"]]
        return arcs

    def path(self, links: Ints) -> Ints:
        """The lattice's arcs along these links."""
        arcs = [arc for link in links for arc in (self.arc[link], *self.wordless_arcs(link))]
        return np.array([arc for arc in arcs if arc >= 0], np.int32)


def graph_of(lattice: Lattice, factors: Floats, exact: bool) -> WordGraph:
    acoustic_scale, word_penalty = factors[ACOUSTIC], -factors[WORDS]
    most = np.inf if exact else arc_budget(lattice)
    if min(most, len(lattice.label)) > MOST_ARCS:
        log.warning(
            "%s: lattice %s is too big to rescore whole, so it is pruned from %d arcs to %d",
            lattice.origin, lattice.id, len(lattice.label), most := MOST_ARCS,
        )  # fmt: skip
    deficits = first_pass_deficits(lattice, acoustic_scale, word_penalty)
    lattice, beam = pruned(lattice, deficits, most)
    if beam < np.inf:
        deficits = first_pass_deficits(lattice, acoustic_scale, word_penalty)
    score = acoustic_scale * lattice.acoustic + factors[FIRST_LM] * lattice.lm
    most_runs = max(_MOST_RUNS, exact * 10 * MOST_ARCS // len(deficits))
    return _folded(lattice, score, deficits, beam, most_runs)


def _folded(
    lattice: Lattice, score: Floats, deficits: Floats, beam: float, most_runs: int
) -> WordGraph:
    """Keep the links within `beam` of the best path, and at most `most_runs` from one node.
    Of the runs between two nodes, `score` chooses."""
    spoken, nodes = word_arcs(lattice), lattice.num_nodes
    of_node = np.full(nodes, np.inf)
    np.minimum.at(of_node, lattice.source, deficits)
    slack = deficits - of_node[lattice.source]
    exit_slack = np.append(np.full(nodes - 1, np.inf), 0.0)
    np.minimum.at(exit_slack, lattice.source[spoken], slack[spoken])
    wordless = np.flatnonzero(~spoken)
    wordless = wordless[np.argsort(-lattice.source[wordless], kind="stable")]
    bounds, runs = _runs(
        wordless, lattice.source, lattice.target, lattice.acoustic, lattice.lm,
        score, slack, exit_slack, beam, most_runs
    )  # fmt: skip
    arcs = np.append(-1, np.flatnonzero(spoken))
    ends = np.append(lattice.target, 0)[arcs]
    owner, run = ranges(bounds[ends + 1], bounds[ends])
    arc = arcs[owner]
    deficit = np.append(deficits, 0.0)[arc] + runs["slack"][run]
    kept = deficit <= beam + _ROUNDING
    arc, run, deficit = arc[kept].astype(np.int32), run[kept].astype(np.int32), deficit[kept]
    best, node = [], -1
    for link in np.flatnonzero(deficit <= _ROUNDING):  # in order; ties leave several best paths
        if (lattice.source[arc[link]] if arc[link] >= 0 else -1) == node:
            best.append(link)
            node = runs["node"][run[link]]
    return WordGraph(lattice, arc, run, runs, np.array(best[1:], np.int32))


@numba.njit(cache=True, nogil=True)
def _runs(
    wordless: NDArray[np.int64], source: Ints, target: Ints, acoustic: Floats, lm: Floats,
    score: Floats, slack: Floats, exit_slack: Floats, beam: float, most: int,
) -> tuple[NDArray[np.int64], NDArray[np.void]]:  # fmt: skip
    """From the last node to the first; a node's runs are bounds[node + 1] : bounds[node]."""
    nodes = len(exit_slack)
    bounds, runs = np.zeros(nodes + 1, np.int64), np.empty(2 * nodes, _RUN)
    place, end, next_arc = np.full(nodes, -1), 0, 0
    for node in range(nodes - 1, -1, -1):
        first = end
        if end + nodes + 1 > len(runs):  # a node has at most one run to each other
            runs = np.concatenate((runs, runs))
        if exit_slack[node] < np.inf:
            empty, end = runs[end], end + 1
            empty["node"], empty["slack"], empty["score"] = node, exit_slack[node], 0.0
            empty["acoustic"], empty["lm"], empty["arc"], empty["rest"] = 0.0, 0.0, -1, -1
        while next_arc < len(wordless) and source[wordless[next_arc]] == node:
            arc, next_arc = wordless[next_arc], next_arc + 1
            for index in range(bounds[target[arc] + 1], bounds[target[arc]]):
                rest = runs[index]
                to, worse = rest["node"], slack[arc] + rest["slack"]
                if worse > beam:
                    continue
                if place[to] < first:
                    place[to], end = end, end + 1
                    runs[end - 1]["slack"], runs[end - 1]["score"] = np.inf, -np.inf
                run = runs[place[to]]
                run["node"], run["slack"] = to, min(worse, run["slack"])
                if score[arc] + rest["score"] > run["score"]:
                    run["score"], run["arc"], run["rest"] = score[arc] + rest["score"], arc, index
                    run["acoustic"], run["lm"] = (
                        acoustic[arc] + rest["acoustic"],
                        lm[arc] + rest["lm"],
                    )
        if end - first > most:
            order = first + np.argsort(runs[first:end]["slack"])
            place[runs[first:end]["node"]] = -1
            runs[first:end] = runs[order]
            end = first + most
        bounds[node] = end
    return bounds, runs[:end]
