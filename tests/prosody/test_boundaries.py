import numpy as np
import pytest

from rescoring import Sentence, Transcript, Waveform, Word
from rescoring.prosody.boundaries import FeatureSet
from rescoring.prosody.frames import extract
from rescoring.prosody.speaker import voice_of
from rescoring.prosody.styles import STYLES, restyled
from rescoring.streams import streams_of, windows
from rescoring.transcript import Phone

# Three words at 100 Hz, a pause of half a second, and a word an octave higher.
SPANS = [(0.2, 0.6, 100), (0.6, 1.0, 100), (1.0, 1.4, 100), (1.9, 2.3, 200)]


def table(sentences, samples=None, norms=None):
    stream, every = (
        streams_of(Transcript("x", tuple(sentences)))[0],
        FeatureSet(phone_norms=norms or {}),
    )
    voice = (
        None
        if samples is None
        else voice_of(extract([Waveform(samples, 8000)])[0], stream.start, stream.end)
    )
    return dict(zip(every.names, every.of_stream(stream, voice).numpy().T, strict=True))


def said(spans, speaker=None):
    return Sentence(tuple(Word("la", start, end) for start, end, *_ in spans), speaker)


def test_pauses_and_turns_are_in_seconds():
    found = table([said(SPANS, "A"), said([(1.3, 1.7)], "B")])
    expected = {
        "word_seconds": [0.4] * 4,
        "pause_seconds": [0, 0, 0.5, np.nan],
        "pause_before_seconds": [np.nan, 0, 0, 0.5],
        "since_pause_seconds": [0.4, 0.8, 1.2, 0.4],
        "overlap_seconds": [0, 0, 0.1, 0],
        "other_in_pause_seconds": [0, 0, 0.3, 0],
        "until_other_seconds": [0.7, 0.3, 10, 10],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("gain", [1, 0.05])
@pytest.mark.parametrize("f0_scale", [1, 1.5])
def test_pitch_and_energy_are_relative_to_the_speaker(speak, gain, f0_scale):
    found = table([said(SPANS)], gain * speak([(a, b, f0 * f0_scale) for a, b, f0 in SPANS], 2.5))
    np.testing.assert_allclose(found["word_pitch_mean_semitones"], [0, 0, 0, 12], atol=0.3)
    np.testing.assert_allclose(found["pitch_reset_semitones"], [0, 0, 12, np.nan], atol=0.5)
    assert found["word_energy_mean_db"][1] == pytest.approx(0, abs=2)
    assert found["pause_energy_db"][2] < -40


@pytest.mark.parametrize("edge", [(1.4, 1.9), (1.4, 1.4), (1.9, 1.9), (1.65, 1.65), (1.25, 1.98)])
def test_the_audio_gives_the_pause_however_the_recognizer_timed_it(speak, edge):
    words = [*SPANS[:2], (1.0, edge[0]), (edge[1], 2.3)]
    found = table([said(words)], speak(SPANS, 2.5))
    np.testing.assert_allclose(found["audio_pause_seconds"], [0, 0, 0.5, np.nan], atol=0.05)


def test_a_speaker_is_heard_on_their_own_channel_and_opposite_channels_do_not_cancel(speak):
    own, other = speak(SPANS, 2.5), speak([(1.4, 1.9, 150)], 2.5)
    alone = table([said(SPANS)], own)["audio_pause_seconds"]
    for channels in ([other, own], [own, -own], [0 * own, own]):
        np.testing.assert_allclose(
            table([said(SPANS)], np.stack(channels))["audio_pause_seconds"], alone
        )


def test_silence_is_no_evidence():
    assert np.isnan(table([said(SPANS)], np.zeros(20000, np.float32))["word_energy_mean_db"]).all()


def test_phone_durations_are_those_of_the_last_syllable():
    edges = [0, 0.05, 0.15, 0.2, 0.4, 0.46, 0.5]
    phones = tuple(map(Phone, ["P", "EY1_I", "SH", "AH0", "N", "T"], edges, edges[1:]))
    norms = {phone: np.log(0.05) for phone in ("p", "ey", "sh", "ah", "n", "t")}
    found = table([Sentence((Word("patient", 0, 0.5, phones=phones),))], norms=norms)
    assert [found[f"{part}_seconds"][0] for part in ("vowel", "coda", "syllable")] == pytest.approx(
        [0.2, 0.1, 0.35]
    )
    longer = found["vowel_lengthening_log"] - found["coda_lengthening_log"]
    assert longer == pytest.approx(np.log(4) - np.log(1.2 * 0.8) / 2, abs=1e-5)


def test_timing_styles_close_or_open_the_gaps():
    (stream,) = streams_of(
        Transcript("x", (said([(n / 2, n / 2 + 0.5 - 0.2 * (n % 2)) for n in range(40)]),))
    )
    styled = (restyled(stream, style, np.random.default_rng(0)) for style in STYLES)
    assert [int((s.next_start - s.end > 0.01).sum()) for s in styled] == [19, 0, 39, 0]


@pytest.mark.parametrize("length", [0, 1, 14, 15, 30, 31])
def test_windows_keep_each_word_once(length):
    words = list(range(length))
    assert [w for window, keep in windows(length, 10, 2) for w in words[window][keep]] == words
