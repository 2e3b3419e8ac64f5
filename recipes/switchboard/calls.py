"""One call as Lhotse supervisions or as a cut, in the form in which a manifest holds them.

They are built as dictionaries: Lhotse's own `to_dict` deep-copies each of 1.4 million words.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rapidfuzz.distance import LCSseq, Levenshtein

from recipes.switchboard import labels, ms98, watson
from recipes.switchboard.swda import SIDES, Utterance, read_utterances
from rescoring.errors import InputError
from rescoring.files import replacing
from rescoring.transcript import Seconds, Word

Supervision = dict[str, Any]

_MOST_DIFFERENT = 0.1  # of a side's words, between swda and ms98; the corpus's worst is 0.013
# Of a side's true words. Insertions do not count: the recognizer often hears the other side too.
_LEAST_RECOGNIZED = 0.5
_TICK: Seconds = 0.01  # the least duration, and the step of the dummy starts of untimed sentences
_AUDIO_TOLERANCE: Seconds = 0.5


def timed_call(
    call: str, swda: Path, sides: Sequence[Path], counts: Counter[str]
) -> list[Supervision]:
    """ms98's words and times with swda's labels, in order of time."""
    utterances = _with_words(read_utterances(swda), counts)
    callers = [[u for u in utterances if u.caller == caller] for caller in SIDES]
    lines = [ms98.read_lines(path) for path in sides]
    written = [labels.swda_words(side) for side in callers]
    treebank = [labels.treebank_words(side) for side in lines]
    if swapped := _are_swapped(written, treebank):
        callers, written = callers[::-1], written[::-1]
    if max(map(Levenshtein.normalized_distance, written, treebank)) > _MOST_DIFFERENT:
        raise InputError(
            f"{swda}: the words are not those of {sides[0].name} and {sides[1].name}, "
            "either way round; get the three files again"
        )
    counts["calls_with_swapped_sides"] += swapped
    has_repairs = _has_repairs(utterances)
    supervisions = []
    for channel, side in enumerate(callers):
        if not side:
            continue
        for utterance, words in zip(side, labels.timed_words(side, lines[channel]), strict=True):
            if not words:
                counts["sentences_not_in_ms98"] += 1
                continue
            supervision = _labelled(channel, utterance, words, has_repairs)
            only = [index for index, word in enumerate(words) if word.source is None]
            supervision["custom"]["ms98_only"] = only
            counts["words_only_in_ms98"] += len(only)
            supervisions.append(supervision)
    return _numbered(call, supervisions)


def untimed_call(
    call: str, swda: Path, counts: Counter[str], *, as_transcribed: bool
) -> list[Supervision]:
    """swda's own words, with dummy starts that keep the conversation's order."""
    utterances = _with_words(read_utterances(swda), counts)
    has_repairs = _has_repairs(utterances)
    supervisions = []
    for index, utterance in enumerate(utterances):
        channel = SIDES.index(utterance.caller)
        supervision = _labelled(channel, utterance, labels.untimed_words(utterance), has_repairs)
        supervision["start"] = round(index * _TICK, 2)
        if as_transcribed:
            supervision["text"] = utterance.transcribed
        supervisions.append(supervision)
    return _numbered(call, supervisions)


def recognized_call(
    call: str, sides: Sequence[Path], reference: Sequence[Supervision]
) -> list[Supervision]:
    """The recognizer's final results, each side under the speaker whose words it matches."""
    results = [watson.read_results(path) for path in sides]
    heard = [[word.word for result in side for word in result.words] for side in results]
    said = [
        [item[0] for s in reference if s["speaker"] == side for item in s["alignment"]["word"]]
        for side in SIDES
    ]
    if _are_swapped(heard, said):
        results, heard = results[::-1], heard[::-1]
    pairs = zip(heard, said, strict=True)
    if any(LCSseq.similarity(found, true) < _LEAST_RECOGNIZED * len(true) for found, true in pairs):
        raise InputError(
            f"{sides[0]}: its words and those of {sides[1].name} are not this call's, "
            "either way round; get both files again"
        )
    supervisions = [
        _supervision(channel, result.words, {"alternatives": result.alternatives})
        for channel, side in enumerate(results)
        for result in side
    ]
    return _numbered(call, supervisions)


def as_cut(
    call: str, audio: Path, supervisions: Sequence[Supervision], links: Path
) -> dict[str, Any]:
    """The whole recording as one two-channel cut, which names its audio by a link in `links`.

    Lhotse hands any `.sph` name to the sph2pipe program; under another name libsndfile reads it.
    """
    import soundfile
    from lhotse import AudioSource, Recording

    try:
        info = soundfile.info(audio)
    except soundfile.SoundFileError:
        raise InputError(
            f"{audio}: cannot be read as audio; if it is compressed, unpack it with sph2pipe"
        ) from None
    if info.channels != len(SIDES):
        raise InputError(f"{audio}: there must be two channels, one for each side")
    length = info.frames / info.samplerate
    end = max((s["start"] + s["duration"] for s in supervisions), default=0.0)
    if end > length + _AUDIO_TOLERANCE or any(s["start"] >= length for s in supervisions):
        raise InputError(
            f"{audio}: it lasts {length:.1f} s, but the words end at {end:.1f} s; get it again"
        )
    link = links.resolve() / f"sw{call}.nist"
    with replacing(link) as partial:
        partial.symlink_to(audio.resolve())
    source = AudioSource("file", [0, 1], str(link))
    recording = Recording(f"sw{call}", [source], info.samplerate, info.frames, length)
    inside = [s | {"duration": min(s["duration"], length - s["start"])} for s in supervisions]
    return recording.to_cut().to_dict() | {"supervisions": inside}


def _are_swapped(first: Sequence[list[str]], second: Sequence[list[str]]) -> bool:
    """Whether two transcripts of a call agree better with its sides the other way round."""
    straight, crossed = (
        sum(map(Levenshtein.distance, first, order)) for order in (second, second[::-1])
    )
    return crossed < straight


def _with_words(utterances: Sequence[Utterance], counts: Counter[str]) -> list[Utterance]:
    kept = [utterance for utterance in utterances if utterance.tokens]
    counts["sentences_without_words"] += len(utterances) - len(kept)
    return kept


def _has_repairs(utterances: Sequence[Utterance]) -> bool:
    """Some calls were never marked for disfluencies; they must not pass for fluent speech."""
    return any(token.reparandum is not None for u in utterances for token in u.tokens)


def _labelled(
    channel: int, utterance: Utterance, words: Sequence[labels.Labelled], has_repairs: bool
) -> Supervision:
    sentence = labels.finished(words, utterance.final_mark)
    custom: dict[str, Any] = {"act": utterance.act, "transcribed": utterance.transcribed}
    if has_repairs:
        custom["disfluency"] = [word.disfluency for word in sentence]
    return _supervision(channel, sentence, custom)


def _supervision(channel: int, words: Sequence[Word], custom: dict[str, Any]) -> Supervision:
    supervision: Supervision = {
        "start": 0.0,
        "duration": _TICK,
        "channel": channel,
        "text": " ".join(word.text or word.word for word in words),
        "language": "English",
        "speaker": SIDES[channel],
        "custom": custom,
    }
    items = [  # Lhotse's AlignmentItem: symbol, start, duration, score
        (word.word, word.start, round(word.end - word.start, 6), None)
        for word in words
        if word.start is not None and word.end is not None
    ]
    if items:
        start, end = items[0][1], items[-1][1] + items[-1][2]
        duration = max(round(end - start, 6), _TICK)
        supervision |= {"start": start, "duration": duration, "alignment": {"word": items}}
    return supervision


def _numbered(call: str, supervisions: Sequence[Supervision]) -> list[Supervision]:
    return [
        {"id": f"sw{call}-{index:04d}", "recording_id": f"sw{call}"} | supervision
        for index, supervision in enumerate(sorted(supervisions, key=lambda s: s["start"]))
    ]
