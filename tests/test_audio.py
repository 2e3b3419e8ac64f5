import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from rescoring.audio import Waveform, duration, find_audio, open_audio
from rescoring.errors import InputError

TONE = (0.5 * np.sin(np.arange(80000) * 0.1)).astype(np.float32)
FORMATS = {
    "a.wav": {},
    "a.flac": {},
    "a.aiff": {},
    "a.sph": {"format": "NIST"},
    "a.mp3": {},
    "a.ogg": {},
    "a.opus": {"format": "OGG", "subtype": "OPUS"},
}


def read(source, *span):
    with open_audio(source) as audio:
        return np.concatenate(list(audio.blocks(7001, *span)), axis=1)


@pytest.mark.parametrize("name", FORMATS)
def test_blocks_join_to_the_file_read_whole(tmp_path, name):
    soundfile.write(tmp_path / name, TONE, 16000, **FORMATS[name])
    np.testing.assert_allclose(
        read(tmp_path / name)[0], soundfile.read(tmp_path / name)[0], atol=1e-5
    )
    assert duration(tmp_path / name) == 5


@pytest.mark.parametrize("name", FORMATS)
def test_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    soundfile.write(
        path, TONE + np.random.default_rng(0).normal(0, 0.1, 80000), 16000, **FORMATS[name]
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: the audio is truncated"):
        read(path)


@pytest.mark.parametrize("placeholder", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0])
def test_streamed_wav_is_read_to_its_end(tmp_path, placeholder):
    path = tmp_path / "a.wav"
    soundfile.write(path, TONE, 16000)
    data = bytearray(path.read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", placeholder)
    path.write_bytes(data)
    np.testing.assert_allclose(read(path)[0], TONE, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such audio file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("call1 touch ran |\n" * 9), "cannot be read as audio"),
        (lambda path: soundfile.write(path, TONE[:0], 8000), "no samples"),
        (lambda path: soundfile.write(path, TONE, 16), "sampling rate is 16 Hz"),
        (lambda path: soundfile.write(path, [*TONE, np.nan], 8000, "FLOAT"), "10.00 s is NaN"),
    ],
)
def test_bad_file_is_named_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "a.wav")
    with pytest.raises(InputError, match=f"a.wav: .*{cause}"):
        read(tmp_path / "a.wav")


def test_span_is_clipped_to_the_audio_but_may_not_lie_outside(tmp_path):
    soundfile.write(tmp_path / "a.flac", TONE, 16000)
    np.testing.assert_allclose(read(tmp_path / "a.flac", 4, 9)[0], TONE[64000:], atol=1e-4)
    with pytest.raises(InputError, match=r"lasts 5\.00 s"):
        read(tmp_path / "a.flac", 6, 9)


def test_int16_is_scaled_to_full_scale():
    assert read(Waveform(np.array([-32768, 16384], np.int16), 8000)).tolist() == [[-1, 0.5]]


def test_samples_by_channels_is_refused():
    with pytest.raises(InputError, match=r"\(channel, sample\)"):
        read(Waveform(np.zeros((8000, 2)), 8000))


def test_command_in_a_recording_is_never_run(tmp_path):
    import lhotse

    source = lhotse.AudioSource("command", [0], f"touch {tmp_path / 'ran'}")
    with pytest.raises(InputError, match="never run"):
        read(lhotse.Recording("a", [source], 8000, 8000, 1.0))
    assert not (tmp_path / "ran").exists()


def test_truncated_file_behind_a_recording_is_refused(tmp_path):
    import lhotse

    path = tmp_path / "a.wav"
    soundfile.write(path, TONE, 16000)
    recording = lhotse.Recording.from_file(path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        read(recording)


def test_reading_a_file_imports_neither_lhotse_nor_torch(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 16000)
    code = (
        "import sys, rescoring.audio; rescoring.audio.duration(sys.argv[1]);"
        "assert not {'lhotse', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.wav"], check=True)


@pytest.mark.parametrize("recording", ["027.30M", "my call", "a[1]*"])
def test_audio_is_found_below_the_folder_by_its_exact_id(tmp_path, recording):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    for name in (f"deep/{recording}.FLAC", f"{recording}.txt", "027.wav", "a1.wav"):
        (tmp_path / name).touch()
    assert find_audio(tmp_path, recording) == tmp_path / "deep" / f"{recording}.FLAC"
    assert find_audio(tmp_path / "a1.wav", recording) == tmp_path / "a1.wav"


def test_no_match_and_several_matches_are_errors(tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "a.mp3").touch()
    with pytest.raises(InputError, match="has 2 audio files"):
        find_audio(tmp_path, "a")
    with pytest.raises(InputError, match='no audio for recording "b"'):
        find_audio(tmp_path, "b")
