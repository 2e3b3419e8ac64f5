"""The inputs of `rescoring features` (audio files, folders and manifests) as Lhotse cuts."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lhotse
from lhotse.cut.data import DataCut
from lhotse.serialization import deserialize_item
from lhotse.utils import fastcopy

from rescoring.audio import AudioSource, audio_files, open_audio, recording_files
from rescoring.errors import InputError
from rescoring.files import format_suffix, read_text

OnError = Callable[[InputError], object]


@dataclass(frozen=True)
class Clip:
    place: str  # `file` or `file:line`, for messages
    cut: DataCut
    source: AudioSource
    rows: list[int]  # where the cut's channels lie among the source's

    @property
    def channels(self) -> list[int]:
        return _channels(self.cut)


def read_clips(inputs: Sequence[Path], on_error: OnError) -> Iterator[Clip]:
    """Every clip once. Of two different clips with one id, the second is an error."""
    seen: dict[str, Clip] = {}
    for path in inputs:
        for clip in _clips_in(Path(path), on_error):
            first = seen.setdefault(clip.cut.id, clip)
            if first is clip:
                yield clip
            elif first.cut != clip.cut:
                on_error(
                    InputError(
                        f"{clip.place}: the id {clip.cut.id!r} is taken by {first.place}; "
                        "rename one, or give them in separate runs with separate outputs"
                    )
                )


def _clips_in(path: Path, on_error: OnError) -> Iterator[Clip]:
    try:
        if path.is_dir():
            files = audio_files(path)
            if not files:
                raise InputError(f"{path}: there are no audio files in this folder")
            for file in files:
                yield from _clips_in(file, on_error)
        elif format_suffix(path) in (".jsonl", ".json"):
            for place, entry in _entries(path):
                try:
                    yield _manifest_clip(place, entry)
                except InputError as error:
                    on_error(error)
        else:
            yield _file_clip(path)
    except InputError as error:
        on_error(error)


def _file_clip(path: Path) -> Clip:
    with open_audio(path) as audio:
        channels = list(range(audio.num_channels))
        recording = lhotse.Recording(
            id=path.stem,
            sources=[lhotse.AudioSource("file", channels, str(path.resolve()))],
            sampling_rate=audio.sampling_rate,
            num_samples=audio.num_samples,
            duration=audio.num_samples / audio.sampling_rate,
        )
    return Clip(str(path), recording.to_cut(), path, channels)


def _entries(path: Path) -> list[tuple[str, str]]:
    """The place and JSON text of each entry of a manifest: one a line, or all in one array."""
    text = read_text(path)
    if not text.lstrip().startswith("["):
        lines = enumerate(text.split("\n"), 1)
        return [(f"{path}:{n}", line) for n, line in lines if line.strip()[:1] not in ("", "#")]
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: this is not JSON ({error.msg})") from None
    if not entries:
        raise InputError(f"{path}: the manifest has no entries")
    return [(f"{path}: entry {n}", json.dumps(entry)) for n, entry in enumerate(entries, 1)]


def _channels(cut: DataCut) -> list[int]:
    return cut.channel if isinstance(cut.channel, list) else [cut.channel]


def _manifest_clip(place: str, entry: str) -> Clip:
    try:
        item: Any = deserialize_item(json.loads(entry))
        cut = item.to_cut() if isinstance(item, lhotse.Recording) else item
        if not isinstance(cut, DataCut) or not cut.has_recording:
            raise ValueError("it is not a stretch of one recording")
        cut, channels = fastcopy(cut, id=str(cut.id)), _channels(cut)
        if not (cut.id and 0 <= cut.start < cut.start + cut.duration < float("inf")):
            raise ValueError("it needs an id, a start of 0 or more and a duration above 0")
        sources = [s for s in cut.recording.sources if set(s.channels) & set(channels)]
        loaded = [channel for source in sources for channel in source.channels]
        rows = [loaded.index(channel) for channel in channels]
        recording = fastcopy(cut.recording, sources=sources, channel_ids=loaded)
        if not (
            isinstance(recording.sampling_rate, int) and isinstance(recording.num_samples, int)
        ):
            raise ValueError("sampling_rate and num_samples must be whole numbers")
        recording_files(recording)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except Exception as error:  # Lhotse checks entries with assertions and by unpacking them
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{place}: this entry cannot be used ({cause}); "
            "give Lhotse recordings, or mono or multi-channel cuts that have a recording"
        ) from None
    return Clip(place, cut, recording, rows)
