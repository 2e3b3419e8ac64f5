import numpy as np
import pytest

from rescoring.prosody.frames import ENERGY, F0
from rescoring.prosody.utterances import FEATURES, read_talk, utterance_features
from rescoring.transcript import Sentence, Word


def said(speaker, *words, channel=None):
    return Sentence(tuple(Word(*word) for word in words), speaker, channel=channel)


def features(sentences, frames=None):
    table = utterance_features(read_talk(sentences, frames))
    return dict(zip(FEATURES, table.T, strict=True))


def seconds(values):
    return 0.1 * np.sinh(values)


DIALOG = [
    said("A", ("we", 1.0, 1.5), ("left", 2.0, 3.0)),
    said("B", ("yes", 2.8, 3.2)),
    said("A", ("so", 4.0, 4.2)),
]


def test_timing_follows_from_the_words_of_both_speakers():
    found, nan = features(DIALOG), np.nan
    for name, expected in {
        "duration": [2.0, 0.4, 0.2],
        "longest_pause": [0.5, 0, 0],
        "last_word": [1.0, 0.4, 0.2],
        "gap_before": [nan, -0.2, 0.8],
        "gap_after": [-0.2, 0.8, nan],
        "own_pause_before": [nan, nan, 1.0],
        "own_pause_after": [1.0, nan, nan],
    }.items():
        np.testing.assert_allclose(seconds(found[name]), expected, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(found["overlap_share"], [0.2 / 2.01, 0.2 / 0.41, 0], atol=1e-6)
    assert found["same_speaker_two_back"].tolist() == [0, 0, 1]


def test_no_feature_depends_on_the_words_or_on_the_clock():
    other = [
        said(s.speaker, *[("x", w.start + 36000.123, w.end + 36000.123) for w in s.words])
        for s in DIALOG
    ]
    np.testing.assert_equal(features(other), features(DIALOG))


def test_a_sentence_without_words_or_times_leaves_its_neighbours_gaps_alone():
    found = features(
        [DIALOG[0], said("B"), said("B", ("hm",)), said("B", ("[noise]", 3, 4)), DIALOG[2]]
    )
    assert found["empty"].tolist() == [0, 1, 0, 1, 0]
    assert found["timed"].tolist() == [1, 0, 0, 0, 1]
    assert seconds(found["gap_before"][4]) == pytest.approx(1.0)


def test_pitch_and_energy_are_relative_to_the_speaker_on_their_channel():
    frames = np.zeros((2, 300, 4), np.float32)
    frames[1, :100, F0] = 100
    frames[1, 100:200, F0] = 200 * 2 ** np.linspace(-0.495, 0.495, 100)  # an octave a second
    frames[1, :, ENERGY] = np.repeat([-30, -20, -90], 100)
    sentences = [said("A", ("a", n, n + 1), channel=1) for n in (0, 1, 5)]
    found = features(sentences, frames)
    np.testing.assert_allclose(found["f0_mean"], [-6, 6, np.nan], atol=1e-3)
    np.testing.assert_allclose(found["energy_mean"], [-5, 5, np.nan], atol=1e-3)
    np.testing.assert_allclose(10 * np.sinh(found["f0_final_slope"]), [0, 12, np.nan], atol=1e-2)
    assert found["heard"].tolist() == [1, 1, 0]  # the last sentence lies beyond the audio


def test_spellings_that_differ_in_case_marks_or_inner_hyphens_are_one_word():
    talk = read_talk([said("A", ("Uh-huh.",), ("uhhuh",), ("th-",), ("<sil>",))])
    assert talk.words.tolist() == ["uhhuh", "uhhuh", "th-"]
