"""Boundary features from times alone: durations, pauses and the other speakers' turns.

A boundary follows each word. A feature's name ends in its unit; NaN means unknown.
"""

from typing import NamedTuple

import numpy as np

from rescoring.lattice import Floats
from rescoring.streams import Stream, elapsed, following

Features = dict[str, Floats]

SHORTEST_SECONDS = 0.02
PHRASE_PAUSE_SECONDS = 0.25
_TYPICAL_LOG_SECONDS = -1.45  # the mean log duration of a word, in read and conversational English
_PRIOR_WORDS = 8  # the weight of that mean against a speaker's own words
_FARTHEST_SECONDS = 10.0


class Pace(NamedTuple):
    """A speaker's words as a recognizer timed them."""

    log_seconds: float  # the mean log duration of a word
    abutting_share: float  # of boundaries with no gap: it tells the recognizer's timing style

    @staticmethod
    def of(start: Floats, end: Floats) -> "Pace":
        logs = log_duration(start, end)[np.isfinite(start)]
        gaps = elapsed(end, following(start))
        gaps = gaps[np.isfinite(gaps)]
        return Pace(
            (logs.sum() + _PRIOR_WORDS * _TYPICAL_LOG_SECONDS) / (len(logs) + _PRIOR_WORDS),
            ((gaps < 0.015).sum() + 0.8) / (len(gaps) + 1),
        )


def log_duration(start: Floats, end: Floats) -> Floats:
    return np.log(np.clip(elapsed(start, end), SHORTEST_SECONDS, _FARTHEST_SECONDS))


def _pause(end: Floats, next_start: Floats) -> Floats:
    return np.clip(elapsed(end, next_start), 0, _FARTHEST_SECONDS)


def timing(start: Floats, end: Floats, next_start: Floats, pace: Pace) -> Features:
    """All that an arc of a lattice knows."""
    known = np.where(np.isnan(start), np.nan, 1.0)
    return {
        "word_seconds": np.clip(elapsed(start, end), 0, _FARTHEST_SECONDS),
        "word_lengthening_log": log_duration(start, end) - pace.log_seconds,
        "pause_seconds": _pause(end, next_start),
        "no_next_word_flag": known * np.isnan(next_start),
        "abutting_share": known * pace.abutting_share,
    }


def neighbours(stream: Stream, pace: Pace) -> Features:
    """The words and pauses on each side, and the place in the run between two pauses."""
    pause = _pause(stream.end, stream.next_start)
    lengthening = log_duration(stream.start, stream.end) - pace.log_seconds
    index = np.arange(len(pause))
    breaks = ~(pause < PHRASE_PAUSE_SECONDS)
    first = np.maximum.accumulate(np.where(np.roll(breaks, 1), index, 0))
    last = np.minimum.accumulate(np.where(breaks, index, len(index) - 1)[::-1])[::-1]
    next_last = np.append(last[1:], last[-1:])
    features = {
        "since_pause_seconds": _pause(stream.start[first], stream.end),
        "pause_before_run_seconds": following(pause, -1)[first],
        "until_next_pause_seconds": _pause(stream.next_start, stream.end[next_last]),
    }
    for steps, side in ((-2, "two_before"), (-1, "before"), (1, "after"), (2, "two_after")):
        features[f"pause_{side}_seconds"] = following(pause, steps)
        features[f"lengthening_{side}_log"] = following(lengthening, steps)
    return features


def turns(stream: Stream) -> Features:
    """What the other speakers do. All is unknown if there are none."""
    if not stream.others.size:
        alone = np.full(len(stream.start), np.nan)
        return dict.fromkeys(_turns(alone, alone, np.zeros(1), np.zeros(1)), alone)
    zero = stream.others[0, 0]
    start, end, other_start, other_end = (
        elapsed(zero, times) for times in (stream.start, stream.end, *stream.others)
    )
    known = np.where(np.isnan(start), np.nan, 1.0)
    return {k: known * v for k, v in _turns(start, end, other_start, other_end).items()}


def _turns(start: Floats, end: Floats, other_start: Floats, other_end: Floats) -> Features:
    other_end = np.maximum.accumulate(other_end)
    other_start = np.maximum(other_start, np.append(other_start[0], other_end[:-1]))
    edges = np.stack([other_start, other_end], 1).ravel()
    heard = np.cumsum(np.stack([0 * other_start, other_end - other_start], 1).ravel())

    def speech(since: Floats, until: Floats) -> Floats:
        seconds = elapsed(np.interp(since, edges, heard), np.interp(until, edges, heard))
        return np.clip(seconds, 0, _FARTHEST_SECONDS)

    next_start = following(start)
    resumes = np.where(np.isnan(next_start), end + _FARTHEST_SECONDS, next_start)
    after = np.searchsorted(other_start, end)
    return {
        "other_in_pause_seconds": speech(end, resumes),
        "overlap_seconds": speech(start, end),
        "next_overlap_seconds": speech(next_start, following(end)),
        "other_past_half_seconds": speech(end - 0.5, end),
        "other_past_three_seconds": speech(end - 3, end),
        "other_next_one_seconds": speech(end, end + 1),
        "other_next_three_seconds": speech(end, end + 3),
        "other_on_resuming_seconds": speech(resumes, resumes + 2),
        "until_other_seconds": _pause(end, np.append(other_start, np.inf)[after]),
        "since_other_seconds": _pause(np.append(-np.inf, other_end)[after], end),
    }
