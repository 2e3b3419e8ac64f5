"""The weights under which lists of word strings have the fewest expected errors."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from rescoring.lattice import Floats, Lattice
from rescoring.tasks.weights import Weights

_BOUNDS = {
    "lm": (0, 1),
    "acoustic": (-0.9, 20),
    "word_penalty": (-20, 20),
    "unknown_penalty": (-20, 20),
}
_SHARPNESS = 1.0  # of the choice among strings; a soft choice fits a small dev set less closely
_PULL_TO_ZERO = 0.5  # in errors, for a weight of 1


class Strings(NamedTuple):
    """The candidates for one utterance."""

    lattice: Lattice
    scores: Floats  # (string, `COLUMNS`)
    errors: Floats  # (string,)


def least_risk(lists: Sequence[Strings], start: Weights, free: Collection[str]) -> Weights:
    """Vary the `free` weights; the others are 0."""
    # A score is linear in the weights, so find its value at zero and its slope along each.
    units = [Weights(**{name: 1.0}) for name in free]
    base, slopes = [], []
    for lattice, scores, _ in lists:
        zero = Weights().on(lattice)
        base.append((scores - scores[0]) @ zero)
        slopes.append(
            (scores - scores[0]) @ np.stack([unit.on(lattice) - zero for unit in units], 1)
        )
    offset, slope = np.concatenate(base), np.concatenate(slopes)
    errors = np.concatenate([strings.errors for strings in lists])
    sizes = [len(strings.errors) for strings in lists]
    first, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(lists)), sizes)
    acoustic = np.array([name == "acoustic" for name in free])

    def risk(values: Floats) -> tuple[float, Floats]:
        score = offset + slope @ values
        # Dividing by the acoustic scale keeps it from growing merely to sharpen the choice.
        sharpness = _SHARPNESS * ((1 + start.acoustic) / (1 + values @ acoustic)) ** 0.5
        odds = np.exp(sharpness * (score - np.maximum.reduceat(score, first)[owner]))
        chance = odds / np.add.reduceat(odds, first)[owner]
        expected = np.add.reduceat(chance * errors, first)
        pull = sharpness * chance * (errors - expected[owner])
        gradient = pull @ slope - acoustic * (pull @ score) / (2 + 2 * values @ acoustic)
        return (
            expected.sum() + _PULL_TO_ZERO * values @ values,
            gradient + 2 * _PULL_TO_ZERO * values,
        )

    bounds = [_BOUNDS.get(name, (0, 3)) for name in free]
    best = minimize(risk, [getattr(start, name) for name in free], jac=True, bounds=bounds)
    return Weights(**dict(zip(free, best.x.round(3).tolist(), strict=True)))
