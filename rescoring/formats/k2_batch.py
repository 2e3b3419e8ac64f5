"""Which audio belongs to each lattice of a decoder's batch, and where in its recording it lies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rescoring.audio import Waveform
from rescoring.errors import InputError
from rescoring.lattice import Segment
from rescoring.transcript import Seconds

if TYPE_CHECKING:
    from lhotse.cut import Cut

Samples = torch.Tensor | np.ndarray | Sequence[torch.Tensor | np.ndarray]


@dataclass(frozen=True)
class Utterance:
    id: str
    segment: Segment | None = None
    duration: Seconds | None = None


def waveforms(
    audio: Samples,
    lengths: torch.Tensor | Sequence[int] | None,
    sampling_rate: int,
) -> list[Waveform]:
    """From a list, or from a padded batch: (utterance, sample)."""
    if not isinstance(audio, Sequence):
        if audio.ndim != 2:
            raise InputError(f"audio has the shape {tuple(audio.shape)}; give (utterance, sample)")
        if lengths is None and len(audio) > 1:
            raise InputError("padded audio needs audio_lengths, in samples")
    rows = list(audio)
    sizes = [row.shape[-1] for row in rows] if lengths is None else [int(n) for n in lengths]
    if len(sizes) != len(rows) or any(
        not 0 <= size <= row.shape[-1] for row, size in zip(rows, sizes, strict=False)
    ):
        raise InputError("audio_lengths must give each waveform's length, in samples")
    return [Waveform(row[..., :size], sampling_rate) for row, size in zip(rows, sizes, strict=True)]


def _of_cut(cut: Any, span: tuple[Seconds, Seconds] | None) -> Utterance:
    """`span` is what was decoded, by its frames. The cut or supervision nearest to it is taken
    instead, so that a wrong frame shift shows in the duration."""
    supervisions = sorted(cut.supervisions, key=lambda supervision: -supervision.duration)
    start, duration = 0.0, cut.duration
    if span is not None:

        def distance(first: Seconds, length: Seconds) -> Seconds:
            return abs(first - span[0]) + abs(length - span[1])

        supervisions.sort(key=lambda supervision: distance(supervision.start, supervision.duration))
        spans = [(start, duration), *((s.start, s.duration) for s in supervisions[:1])]
        start, duration = min(spans, key=lambda pair: distance(*pair))
        start, duration = max(start, 0.0), min(start + duration, cut.duration) - max(start, 0.0)
    speaker = supervisions[0].speaker if supervisions else None
    if hasattr(cut, "tracks") or not hasattr(cut, "recording_id"):  # mixed or padded
        audio = Waveform(cut.load_audio(), cut.sampling_rate) if cut.has_recording else None
        segment = Segment(cut.id, start, start + duration, speaker, None, audio)
        return Utterance(cut.id, segment, duration)
    channels = cut.channel if isinstance(cut.channel, list) else [cut.channel]
    channel = channels[0] if len(channels) == 1 else None
    if channel is not None and cut.has_recording:
        channel = cut.recording.channel_ids.index(channel)
    start += cut.start
    name = cut.recording_id or cut.id
    segment = Segment(name, start, start + duration, speaker, channel, cut.recording)
    return Utterance(cut.id, segment, duration)


def utterances(
    ids: Sequence[str],
    cuts: "Iterable[Cut] | None",
    audio: Sequence[Waveform] | None,
    supervision_segments: torch.Tensor | None,
    frame_shift: Seconds,
) -> list[Utterance]:
    """One for each of `ids`, which name the lattices if no cuts do."""
    if cuts is not None and audio is not None:
        raise InputError("give either cuts or audio, not both")
    if cuts is None and audio is None:
        return [Utterance(name) for name in ids]
    sources: list[Any] = list(audio if cuts is None else cuts)  # type: ignore[arg-type]
    rows: list[tuple[int, tuple[Seconds, Seconds] | None]]
    if supervision_segments is None:
        rows = [(index, None) for index in range(len(sources))]
    else:
        if supervision_segments.ndim != 2 or supervision_segments.shape[1] != 3:
            raise InputError("a row of supervision_segments is: sequence, first frame, frames")
        if cuts is not None:  # Lhotse's batches list a cut once for each of its supervisions
            sources = [next(same) for _, same in groupby(sources, lambda cut: cut.id)]
        rows = [
            (index, (first * frame_shift, count * frame_shift))
            for index, first, count in supervision_segments.tolist()
        ]
    if len(rows) != len(ids) or not all(0 <= index < len(sources) for index, _ in rows):
        raise InputError(
            f"{len(ids)} lattices do not match {len(sources)} cuts or waveforms; give one for each"
            " lattice, or the supervision_segments that they were decoded with"
        )
    if cuts is not None:
        return [_of_cut(sources[index], span) for index, span in rows]
    return [
        Utterance(name, Segment(name, audio=wave), wave.samples.shape[-1] / wave.sampling_rate)
        for name, wave in zip(ids, (sources[index] for index, _ in rows), strict=True)
    ]
