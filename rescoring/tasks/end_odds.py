"""Two reasons to expect a sentence end that the classifiers cannot have learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rescoring.lattice import Floats
from rescoring.spelling import SENTENCE_MARKS
from rescoring.streams import Stream, elapsed
from rescoring.tasks.event_set import Example

# The classifiers read turns from times. Where there are none, a change of speaker multiplies the
# odds by this: enough for a likely end, but not for the middle of a phrase.
_TURN_ODDS = 20.0
_CUTTING_PAUSE_SECONDS = 0.3  # corpora are cut into clips at longer pauses


def _seconds(stream: Stream) -> float:
    first, last = np.nanmin(stream.start, initial=np.inf), np.nanmax(stream.end, initial=0)
    return round(float(last - first), 4)


class ClipBias(NamedTuple):
    """A corpus of clips was cut at long pauses that end sentences, so the long pauses inside its
    clips end too few. A far longer recording was not cut, and gets those ends back."""

    longest_seconds: float
    odds: float  # of an end at a long pause: with the clips' last boundaries, over without them

    @staticmethod
    def of(examples: Sequence[Example]) -> "ClipBias":
        inside, last, longest = np.ones(2), np.zeros(2), 0.0  # counts of no end, and of an end
        for example in examples:
            if (stream := example.stream) is not None and _seconds(stream) > 0:
                ends = np.array([mark in SENTENCE_MARKS for mark in example.marks], int)
                paused = elapsed(stream.end, stream.next_start) >= _CUTTING_PAUSE_SECONDS
                inside += np.bincount(ends[paused], minlength=2)
                last[ends[-1]] += 1
                longest = max(longest, _seconds(stream))
        every = inside + last
        return ClipBias(longest, round(float(every[1] / every[0] * inside[0] / inside[1]), 2))


def end_odds(stream: Stream, pause: Floats, bias: ClipBias) -> Floats:
    """The factor on the odds that a sentence ends after each word."""
    uncut = (pause >= _CUTTING_PAUSE_SECONDS) & (_seconds(stream) > 1.5 * bias.longest_seconds)
    return np.where(stream.untimed_turns, _TURN_ODDS, np.where(uncut, bias.odds, 1.0))
