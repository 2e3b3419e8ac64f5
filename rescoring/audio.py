"""Finding audio, and reading it block by block from a file, a Lhotse recording or memory."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import soundfile

from rescoring.errors import InputError

if TYPE_CHECKING:
    import lhotse
    import torch

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph", ".nist"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".rf64"}
)
# These are found too, so that the user learns to convert them and not that they are missing.
_UNREADABLE_SUFFIXES = frozenset({".m4a", ".mp4", ".aac", ".wma", ".webm", ".amr"})
MIN_SAMPLING_RATE, MAX_SAMPLING_RATE = 2_000, 768_000
_HEAD_BYTES = 4096
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's SF_COUNT_MAX
_MAX_OGG_PAGE_BYTES = 65_307  # RFC 3533


@dataclass(frozen=True, eq=False)
class Waveform:
    """Audio in memory: (sample,) or (channel, sample); floats with full scale 1, or int16."""

    samples: np.ndarray | torch.Tensor
    sampling_rate: int


AudioSource: TypeAlias = Union[Path, "lhotse.Recording", Waveform]


@dataclass(frozen=True)
class Audio:
    """An open source. `read(first, count)` gives (channel, sample) float32."""

    name: str
    sampling_rate: int
    num_channels: int
    num_samples: int
    read: Callable[[int, int], np.ndarray]

    def blocks(self, size: int, start: float = 0, end: float | None = None) -> Iterator[np.ndarray]:
        """The samples from `start` to `end` seconds, or to the audio's end, `size` at a time."""
        first = max(0, round(start * self.sampling_rate))
        stop = self.num_samples
        if end is not None:
            stop = min(stop, first + round((end - max(start, 0)) * self.sampling_rate))
        if first >= stop:
            raise InputError(
                f"{self.name}: there is no audio in the span that starts at {start:.2f} s; "
                f"the recording lasts {self.num_samples / self.sampling_rate:.2f} s"
            )
        for position in range(first, stop, size):
            block = self.read(position, min(size, stop - position))
            finite = np.isfinite(block)
            if not finite.all():
                seconds = (position + finite.all(axis=0).argmin()) / self.sampling_rate
                raise InputError(
                    f"{self.name}: the sample at {seconds:.2f} s is NaN or infinite; "
                    "export the audio again"
                )
            yield block


def audio_files(folder: Path) -> list[Path]:
    """The audio files in a folder and below it, sorted. Hidden files and folders are left out."""
    found, seen = [], set()
    suffixes = AUDIO_SUFFIXES | _UNREADABLE_SUFFIXES
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # links may form a cycle
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


@lru_cache(maxsize=16)
def _files_by_id(folder: Path, modified_ns: int) -> dict[str, list[Path]]:
    """`modified_ns` is only a cache key: a long-lived process sees files added to the folder."""
    files: dict[str, list[Path]] = {}
    for path in audio_files(folder):
        files.setdefault(path.stem, []).append(path)
    return files


def find_audio(path: Path, recording: str) -> Path:
    """`path` itself if it is a file, else the one `<recording>.<ext>` in or below that folder."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"{path}: there is no such audio file or folder")
    matches = _files_by_id(path.absolute(), path.stat().st_mtime_ns).get(recording, [])
    matches = [match for match in matches if match.suffix.lower() in AUDIO_SUFFIXES] or matches
    if not matches:
        raise InputError(
            f'{path}: there is no audio for recording "{recording}"; '
            f"name its file {recording}.wav, .flac, .mp3, .ogg or .sph"
        )
    if len(matches) > 1:
        raise InputError(
            f'{path}: recording "{recording}" has {len(matches)} audio files, among them '
            f"{matches[0]} and {matches[1]}; keep one, or name the file itself"
        )
    return matches[0]


def duration(source: AudioSource) -> float:
    """The length in seconds, without decoding."""
    with open_audio(source) as audio:
        return audio.num_samples / audio.sampling_rate


@contextmanager
def open_audio(source: AudioSource) -> Iterator[Audio]:
    if isinstance(source, str | Path):
        with _open_file(Path(source)) as file:
            yield _checked(_from_file(Path(source), file))
    elif isinstance(source, Waveform):
        yield _checked(_from_waveform(source))
    else:
        yield _checked(_from_recording(source))


def _checked(audio: Audio) -> Audio:
    if audio.num_samples <= 0 or audio.num_channels == 0:
        raise InputError(f"{audio.name}: the audio has no samples")
    if not MIN_SAMPLING_RATE <= audio.sampling_rate <= MAX_SAMPLING_RATE:
        raise InputError(
            f"{audio.name}: the sampling rate is {audio.sampling_rate} Hz; "
            f"it must lie between {MIN_SAMPLING_RATE} and {MAX_SAMPLING_RATE}"
        )
    return audio


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which is slow in FLAC and leaves a gap in MP3."""
        return False


def _open_file(path: Path) -> soundfile.SoundFile:
    if not path.is_file():
        raise InputError(f"{path}: there is no such audio file")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    try:
        file = _SoundFile(os.fsencode(path) if os.name == "posix" else path)
        return _reopen_streamed_wav(path, file) if file.frames == 0 else file
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: headerless .raw
        cause = getattr(error, "error_string", "no header").rstrip(".")
        raise InputError(
            f"{path}: cannot be read as audio ({cause}); convert it to WAV or FLAC"
        ) from None


def _reopen_streamed_wav(path: Path, file: soundfile.SoundFile) -> soundfile.SoundFile:
    """libsndfile takes a placeholder length of 0 at its word, so show it the true one."""
    head = _bytes_at(path, 0, _HEAD_BYTES)
    size_at = head.find(b"data\0\0\0\0") + 4
    if head[:4] != b"RIFF" or size_at < 4 or int.from_bytes(head[4:8], "little") > size_at:
        return file
    file.close()
    with path.open("rb") as raw:
        view = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_COPY)  # the file is not changed
    view[size_at : size_at + 4] = min(len(view) - size_at - 4, 2**32 - 1).to_bytes(4, "little")
    return _SoundFile(view)


def _truncated(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: the audio is truncated or damaged: {cause}; copy the file again")


def _check_length(path: Path, file: soundfile.SoundFile) -> None:
    if _is_cut_short(path, file):
        raise _truncated(path, "the file is shorter than its header says")


def _from_file(path: Path, file: soundfile.SoundFile) -> Audio:
    _check_length(path, file)
    if file.frames >= _UNKNOWN_LENGTH:
        raise InputError(f"{path}: the header gives no length; encode it to a file, not a pipe")

    def read(first: int, count: int) -> np.ndarray:
        try:
            if file.tell() != first:
                file.seek(first)
            block = file.read(count, dtype="float32", always_2d=True).T
        except soundfile.LibsndfileError:
            block = np.empty((file.channels, 0), np.float32)
        missing = count - block.shape[1]
        if missing and not (file.format == "MP3" and _length_is_estimated(path)):
            seconds = (first + count) / file.samplerate
            raise _truncated(path, f"decoding stops before {seconds:.2f} s")
        return np.pad(block, ((0, 0), (0, missing))) if missing else block

    return Audio(str(path), file.samplerate, file.channels, file.frames, read)


def _bytes_at(path: Path, offset: int, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(offset, 0))
        return file.read(count)


def _length_is_estimated(mp3: Path) -> bool:
    """An MP3 states its length only in a Xing or Info frame, which follows any ID3 tag."""
    head = _bytes_at(mp3, 0, 10)
    tag_bytes = 0
    if head.startswith(b"ID3"):
        tag_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    return re.search(b"Xing|Info", _bytes_at(mp3, tag_bytes, 256)) is None


def _is_cut_short(path: Path, file: soundfile.SoundFile) -> bool:
    """libsndfile quietly shortens these formats to the samples that are there."""
    if file.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", _bytes_at(path, 0, _HEAD_BYTES))
        return count is not None and int(count[1]) > file.frames
    if file.format == "OGG":
        tail = _bytes_at(path, path.stat().st_size - _MAX_OGG_PAGE_BYTES, _MAX_OGG_PAGE_BYTES)
        page = tail[tail.rfind(b"OggS\0") :]
        # A page is 27 bytes, the last of them a count of segments; their sizes; the segments.
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    sizes = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", file.extra_info)
    if sizes is None:
        return False
    declared, present = int(sizes[1]), int(sizes[2])
    # Programs that write to a pipe declare about 2^31 bytes (sox, arecord) or 2^32 (ffmpeg).
    placeholder = min(abs(declared - 2**31), abs(declared - 2**32)) <= 2**16
    return declared > present and not placeholder


def _from_waveform(waveform: Waveform) -> Audio:
    samples = waveform.samples
    if hasattr(samples, "detach"):
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    array = np.atleast_2d(np.asarray(samples))
    if array.dtype.kind != "f" and array.dtype != np.int16:
        raise InputError(f"waveform: the samples are {array.dtype}; give floats or int16")
    if array.ndim > 2 or len(array) > max(array.shape[1], 64):
        raise InputError(
            f"waveform: the shape is {array.shape}; give (sample,) or (channel, sample)"
        )
    scale = np.float32(2**-15 if array.dtype == np.int16 else 1)

    def read(first: int, count: int) -> np.ndarray:
        return np.multiply(array[:, first : first + count], scale, dtype=np.float32)

    return Audio("waveform", int(waveform.sampling_rate), len(array), array.shape[1], read)


def recording_files(recording: lhotse.Recording) -> list[Path]:
    """The files behind a recording. A manifest is data: no command or URL in it is followed."""
    for source in recording.sources:
        if source.type not in ("file", "memory"):
            raise InputError(
                f'recording "{recording.id}": its audio source is a {source.type}, which is never '
                "run or fetched; save the audio as a file and name that in the manifest"
            )
    paths = [Path(source.source) for source in recording.sources if source.type == "file"]
    for path in paths:
        if not path.is_file():
            raise InputError(f'{path}: there is no such audio file for recording "{recording.id}"')
    return paths


def _from_recording(recording: lhotse.Recording) -> Audio:
    paths = recording_files(recording)
    for path in paths:
        # Lhotse pads a file that is a little short, and reads some formats that soundfile cannot.
        with suppress(soundfile.LibsndfileError, TypeError), _SoundFile(path) as file:
            _check_length(path, file)
    name = str(paths[0]) if len(paths) == 1 else f'recording "{recording.id}"'
    rate = recording.sampling_rate

    def read(first: int, count: int) -> np.ndarray:
        try:
            samples = recording.load_audio(offset=first / rate, duration=count / rate)
        except Exception as error:  # each of Lhotse's audio backends raises its own kinds
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"{name}: Lhotse cannot load the audio ({cause}); "
                "check that the file is whole and matches the manifest"
            ) from None
        return samples.astype(np.float32, copy=False)

    return Audio(name, rate, recording.num_channels, recording.num_samples, read)
