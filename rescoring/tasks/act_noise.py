"""Training input as recognizers give it: with wrong words, other kinds of times, or no audio."""

import numpy as np

from rescoring.prosody.utterances import Talk

# Shares of the words of conversational telephone speech, at a word error rate near 20%.
_DROPPED, _SWAPPED, _INSERTED = 0.05, 0.08, 0.03
_LONE_WORD_DROPPED = 0.08
_HUM_DROPPED = 0.5  # many recognizers write no hums and no fragments
_HUMS = frozenset({"uh", "um", "hm", "hum", "huh", "umhum", "uhhuh", "mm", "hmm", "mmhmm"})
_SPIKE_SECONDS = 0.04  # a CTC recognizer's frame
_WITH_ERRORS, _WITHOUT_AUDIO = 0.5, 0.3  # shares of the recordings


def with_word_errors(talk: Talk, random: np.random.Generator) -> Talk:
    """Words are dropped, or swapped for and followed by others of the recording."""
    size = len(talk.words)
    if not size:
        return talk
    severity = random.uniform(0.3, 1.5)
    is_hum = np.array([word in _HUMS or word.endswith("-") for word in talk.words])
    is_lone = talk.lengths[talk.sentence] == 1
    chance = np.where(is_hum, _HUM_DROPPED, np.where(is_lone, _LONE_WORD_DROPPED, _DROPPED))
    copies = (random.random(size) >= severity * chance).astype(np.int64)
    copies += random.random(size) < severity * _INSERTED
    source = np.repeat(np.arange(size), copies)
    wrong = np.diff(source, prepend=-1) == 0
    wrong |= random.random(len(source)) < severity * _SWAPPED
    heard = talk.select(source)
    heard.words[wrong] = random.choice(talk.words, wrong.sum())
    # Two words in the place of one share its time.
    second = np.flatnonzero(np.diff(source) == 0) + 1
    heard.start[second] = heard.end[second - 1] = (heard.start[second] + heard.end[second]) / 2
    return heard


def _abutting(talk: Talk) -> Talk:
    continues = np.diff(talk.sentence, append=-1) == 0
    following = np.maximum(talk.end, np.fmax(talk.end, np.roll(talk.start, -1)))
    return talk._replace(end=np.where(continues, following, talk.end))


def degraded(talk: Talk, random: np.random.Generator) -> Talk:
    """One draw of the conditions that a model must serve."""
    if random.random() < _WITH_ERRORS:
        talk = with_word_errors(talk, random)
    style = random.choice(
        ["aligner", "abutting", "spikes", "starts", "none"], p=[0.7, 0.08, 0.05, 0.05, 0.12]
    )
    if style == "none" or random.random() < _WITHOUT_AUDIO:
        talk = talk._replace(acoustics=np.full_like(talk.acoustics, np.nan))
    if style == "abutting":
        return _abutting(talk)
    if style == "spikes":
        return talk._replace(end=talk.start + _SPIKE_SECONDS)
    if style == "starts":
        return talk._replace(end=talk.start)
    if style == "none":
        return talk._replace(start=talk.start * np.nan, end=talk.end * np.nan)
    return talk
