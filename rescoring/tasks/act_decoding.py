"""Act evidence composed with the act n-gram, and the search for the weights that join them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rescoring.fsa import Engine, Fsas, Pruning
from rescoring.lattice import Floats, Ints
from rescoring.lm import NgramLM

Weights = Mapping[str, float]  # by source, and "grammar"

# A sentence's other acts get no arc. This bounds the composition at 288 arcs a sentence.
_CANDIDATES = 12
_PRUNING = Pruning(beam=12.0, max_states=24)
_STEPS = (0.3, 0.1)


class Evidence(NamedTuple):
    """About the sentences of one or more recordings."""

    lengths: Sequence[int]  # (recording,) in sentences
    new_speaker: NDArray[np.bool_]  # (sentence,)
    scores: Mapping[str, Floats]  # by source, (sentence, act)


def grammar_token(act: int, new_speaker: bool) -> str:
    """Speakers are named only relative to each other, so one grammar serves any number of them."""
    return f"{act}:{'new' if new_speaker else 'same'}"


def act_posteriors(
    evidence: Evidence, weights: Weights, grammar: NgramLM | None, log_prior: Floats, engine: Engine
) -> Floats:
    """(sentence, act)"""
    size, acts = len(evidence.new_speaker), len(log_prior)
    scores = np.zeros((size, acts))
    for source in sorted(weights.keys() - {"grammar"}):
        scores += weights[source] * evidence.scores[source]
    prior = weights.get("grammar", 0.0) * log_prior
    if "tagger" in weights:  # its posterior holds the prior, which the grammar must not add again
        scores -= prior
    kept = min(_CANDIDATES, acts)
    act = np.argpartition(-(scores + prior), kept - 1, axis=1)[:, :kept].ravel()  # (arc,)
    step = np.repeat(np.arange(size), kept)
    fsas = Fsas.chains(evidence.lengths, step, act + 1, scores[step, act])
    cell = step * acts + act
    if grammar is not None:
        label = _labels(grammar, acts)[evidence.new_speaker[step].astype(int), act]
        fsas, origin = engine.compose(
            fsas._replace(label=label), grammar.grammar, weights["grammar"], _PRUNING
        )
        cell = cell[origin]
    posteriors: np.ndarray = np.bincount(cell, engine.arc_posteriors(fsas), size * acts)
    return posteriors.reshape(size, acts)


def _labels(grammar: NgramLM, acts: int) -> Ints:
    """(same or new speaker, act)"""
    return np.array(
        [[grammar.ids[grammar_token(act, new)] for act in range(acts)] for new in (False, True)],
        np.int32,
    )


def tune(loss: Callable[[Weights], float], start: Weights) -> dict[str, float]:
    """Coordinate descent over weights of 0 or more, by a parabola through three points."""
    best, least = dict(start), loss(start)
    for step in _STEPS:
        for name in start:
            centre = max(best[name], step)
            tried = {
                value: least if value == best[name] else loss(best | {name: value})
                for value in (centre - step, centre, centre + step)
            }
            low, middle, high = tried.values()
            if (curvature := low - 2 * middle + high) > 0:
                shift = float(np.clip((low - high) / (2 * curvature), -3, 3))
                vertex = max(centre + step * shift, 0.0)
                tried[vertex] = loss(best | {name: vertex})
            value = min(tried, key=tried.__getitem__)
            if tried[value] < least:
                best[name], least = value, tried[value]
    return {name: round(value, 4) for name, value in best.items()}
