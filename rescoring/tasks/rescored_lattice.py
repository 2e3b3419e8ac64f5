"""The outcome of a search as a lattice that other tools can read."""

from dataclasses import replace

import numpy as np

from rescoring.formats.kaldi import join_payload
from rescoring.fsa.search import arc_deficits
from rescoring.lattice import Floats, Lattice, connected
from rescoring.tasks.weights import ACOUSTIC
from rescoring.tasks.words import Search

_BEAM = 12.0
_ROUNDING = 1e-4


def rescored_lattice(search: Search, scores: Floats, factors: Floats, exact: bool) -> Lattice:
    """Events and silences become wordless arcs, and `lm` takes all that is not acoustic.

    A path holds one event sequence, while a string's score is the sum over them. So each of the
    best strings also gets a path of its own with its full score, above any other path of its words.
    """
    graph, composed, lattice = search.graph, search.composed, search.graph.lattice
    arcs = np.flatnonzero(arc_deficits(composed) <= (np.finfo(float).max if exact else _BEAM))
    final = nodes = composed.first_state[-1] - 1
    gains = scores @ factors - [composed.score[path].sum() for path in search.paths]
    parts: list[tuple[np.ndarray, ...]] = [
        (
            arcs,
            composed.source[arcs],
            composed.target[arcs],
            composed.score[arcs] + gains.min() * (composed.source[arcs] == 0),
        )
    ]
    for path, gain in zip(search.paths, gains, strict=True):
        if gain > gains.min() + _ROUNDING:
            inner = nodes + np.arange(1, len(path))
            nodes += len(inner)
            score = composed.score[path] + gain * (np.arange(len(path)) == 0)
            parts.append((path, np.append(0, inner), np.append(inner, final), score))
    arcs, source, target, score = (np.concatenate(column) for column in zip(*parts, strict=True))

    link, is_word = search.link[arcs], search.is_word[arcs]
    is_run, word_arc = ~is_word & (link >= 0), graph.arc[link]
    acoustic = np.where(
        is_word, lattice.acoustic[word_arc], is_run * graph.runs["acoustic"][graph.run[link]]
    )
    times = payload = None
    if lattice.times is not None:
        reached = np.where(
            is_word, lattice.target[word_arc], np.where(is_run, graph.next_node[link], -1)
        )
        times = np.full(nodes + 1, lattice.times[0])
        times[target] = lattice.times[reached]
    if lattice.dialect == "kaldi" and lattice.payload is not None:
        distinct, inverse = np.unique(np.where(is_run, link, -1), return_inverse=True)
        runs = [
            join_payload(lattice.payload, graph.wordless_arcs(k) if k >= 0 else [])
            for k in distinct
        ]
        payload = np.where(is_word, lattice.payload[word_arc], np.array(runs, object)[inverse])
    rescored = replace(
        lattice,
        source=source.astype(np.int32),
        target=target.astype(np.int32),
        label=graph.label[link] * is_word,
        acoustic=acoustic,
        lm=score - factors[ACOUSTIC] * acoustic,
        times=times,
        payload=payload,
        acoustic_scale=float(factors[ACOUSTIC]),
        word_penalty=0.0,
    )
    return connected(rescored, 0, final)
