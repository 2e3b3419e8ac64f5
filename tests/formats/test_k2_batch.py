from dataclasses import replace

import pytest
import torch
from lhotse import AudioSource, MonoCut, Recording, SupervisionSegment
from pytest import approx

from rescoring.errors import InputError
from rescoring.formats.k2_batch import utterances, waveforms
from rescoring.lattice import Segment

CALL = Recording("call", [AudioSource("file", [1, 2], "call.wav")], 8000, 800_000, 100.0)


def cut(name, start, duration, *turns):
    supervisions = [
        SupervisionSegment(f"{name}-{speaker}", "call", first, length, 2, speaker=speaker)
        for speaker, first, length in turns
    ]
    return MonoCut(name, start, duration, 2, supervisions, recording=CALL)


def test_a_cut_gives_its_place_speaker_and_channel_index():
    (found,) = utterances(["0"], [cut("a", 10, 3, ("ann", 0.5, 2))], None, None, 0.04)
    assert (found.id, found.duration) == ("a", 3)
    assert found.segment == Segment("call", 10, 13, "ann", 1, CALL)


def test_supervision_segments_reorder_cuts_and_pick_supervisions():
    short, shared = cut("a", 10, 1), cut("b", 20, 9, ("ann", 0, 2), ("bob", 4, 5))
    rows = torch.tensor([[1, 100, 125], [1, 0, 50], [0, 0, 25]])
    found = utterances(["0", "1", "2"], [short, shared, shared], None, rows, 0.04)
    places = [(u.segment.start, u.segment.end, u.segment.speaker) for u in found]
    assert places == [(24, 29, "bob"), (20, 22, "ann"), (10, 11, None)]


def test_the_duration_is_the_cuts_own_whatever_the_frame_shift():
    (found,) = utterances(["0"], [cut("a", 10, 3)], None, torch.tensor([[0, 0, 150]]), 0.04)
    assert found.duration == 3


def test_a_cut_without_a_recording_has_no_audio():
    bare = replace(cut("a", 0, 1), recording=None, supervisions=[])
    (found,) = utterances(["0"], [bare], None, None, 0.04)
    assert (found.segment.recording, found.segment.audio) == ("a", None)


def test_padding_is_cut_off_and_waveforms_follow_supervision_segments():
    waves = waveforms(torch.zeros(2, 16_000), torch.tensor([8000, 16_000]), 16_000)
    found = utterances(["x", "y"], None, waves, torch.tensor([[1, 0, 25], [0, 0, 12]]), 0.04)
    assert [utterance.duration for utterance in found] == approx([1, 0.5])


@pytest.mark.parametrize("lengths", [None, [100], [100, 101]])
def test_padded_audio_needs_its_lengths(lengths):
    with pytest.raises(InputError, match="audio_lengths"):
        waveforms(torch.zeros(2, 100), lengths, 16_000)


def test_too_few_cuts_are_refused():
    with pytest.raises(InputError, match="2 lattices do not match 1 cuts"):
        utterances(["0", "1"], [cut("a", 0, 1)], None, None, 0.04)
