from pathlib import Path

import pytest

from rescoring.errors import InputError
from rescoring.formats.kaldi_data import read_symbols
from rescoring.lattice import Segment
from tests.formats.lattice_checks import error_of, lattice_of

ONE_SECOND = f"utt\n0 1 a 0,0,{'_'.join('1' * 100)}\n1\n\n"


def test_symbols_survive_windows_and_may_start_with_a_hash(tmp_path):
    (path := tmp_path / "words.txt").write_bytes("\ufeff# a\r\n<eps>\t0\r\n\r\n# 1\n#0 2".encode())
    assert read_symbols(path) == {0: "<eps>", 1: "#", 2: "#0"}


@pytest.mark.parametrize("text", ["a 1\n2 b\n", "a 1\nb 1\n"])
def test_a_bad_symbol_line_is_named(tmp_path, text):
    (path := tmp_path / "words.txt").write_text(text)
    with pytest.raises(InputError, match=r"words\.txt:2: "):
        read_symbols(path)


def test_a_data_folder_places_the_utterance(tmp_path):
    tables = {"segments": "utt call 3 4\n", "wav_scp": "call a b.wav\n", "utt2spk": "utt ann\n"}
    segment = lattice_of(tmp_path, ONE_SECOND, **tables).segment
    assert segment == Segment("call", 3, 4, "ann", None, Path("a b.wav"))


@pytest.mark.parametrize(
    ("command", "audio", "channel"),
    [
        ("flac -c -d -s 'a b.flac' |", "a b.flac", None),
        ("tools/sph2pipe -f wav -p -c 2 a.sph |", "a.sph", 1),
        ("sox a.mp3 -t wav - |", "a.mp3", None),
        ("sox a.wav -r 8000 -c 1 -t wav - remix 1|", "a.wav", 0),
    ],
)
def test_the_audio_of_a_common_command_is_recognised(tmp_path, command, audio, channel):
    segment = lattice_of(tmp_path, ONE_SECOND, wav_scp=f"utt {command}\n").segment
    assert segment == Segment("utt", channel=channel, audio=Path(audio))


@pytest.mark.parametrize(
    "entry", ["sox a.wav -t wav - speed 0.9 |", "sph2pipe -t 1:2 a.sph |", "a.ark:17", "x 'y |", ""]
)
def test_other_entries_are_refused(tmp_path, entry):
    assert "commands are not run" in error_of(tmp_path, ONE_SECOND, wav_scp=f"utt {entry}\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("other call 3 4", "no line for utt"),
        ("utt call 3", "segments:1: a line of segments is"),
        ("utt call 4 3", "no stretch"),
        ("utt call 0 3.02", "--frame-shift 0.03"),
    ],
)
def test_segments_that_do_not_fit_are_named(tmp_path, line, message):
    assert message in error_of(tmp_path, ONE_SECOND, segments=line + "\n")
