"""Frame prosody: F0, voicing, energy and speaking rate every 10 ms, for batches of any audio."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rescoring.audio import AudioSource, open_audio
from rescoring.prosody.energy import energy_db
from rescoring.prosody.pitch import track_pitch
from rescoring.prosody.rate import speaking_rate
from rescoring.prosody.spectrum import FRAMES_PER_SECOND, analysis_for, power_spectrum

FRAME_SECONDS = 1 / FRAMES_PER_SECOND
F0, VOICING, ENERGY, RATE = range(4)
NAMES = ("f0", "voicing", "energy", "rate")
VERSION = 1  # raise it when the values change: stored features of another version are not reused

# Whole seconds, so that chunks start on a sample and on a frame at every sampling rate.
_CHUNK_SECONDS = 30
_CONTEXT_SECONDS = 2  # beyond the reach of the silence threshold and of the rate's window
# A CPU is fastest on what fits in its cache, and a GPU on as much as it can get.
_CPU_BATCH_SECONDS, _GPU_BATCH_SECONDS = 15, 1200
_MAX_SAMPLE = 1e6  # keeps squares finite; far above even int16 values stored as floats


@dataclass(frozen=True)
class _Chunk:
    source_index: int
    samples: np.ndarray  # (channel, sample), with context on both sides
    sampling_rate: int
    keep: slice  # the frames that are not context


def num_frames(num_samples: int, sampling_rate: int) -> int:
    """Lhotse's count. It rounds the hop to whole samples: at 22,050 Hz, 0.2% too many frames."""
    hop = round(FRAME_SECONDS * sampling_rate)
    return (num_samples + hop // 2) // hop


def extract(
    sources: Sequence[AudioSource], device: str | torch.device = "cpu"
) -> list[torch.Tensor]:
    """(channel, frame, 4) float32 for each source, on `device`.

    Frame i is centred on (i + 0.5) x 10 ms.
    """
    return extract_spans([(source, 0, None) for source in sources], device)


def extract_span(
    source: AudioSource, start: float, end: float, device: str | torch.device = "cpu"
) -> torch.Tensor:
    """As `extract` on a clip cut from `start` to `end` seconds, or to the end of the audio.

    Only that part is read. Frame i is centred on start + (i + 0.5) x 10 ms.
    """
    return extract_spans([(source, start, end)], device)[0]


def extract_spans(
    spans: Sequence[tuple[AudioSource, float, float | None]], device: str | torch.device = "cpu"
) -> list[torch.Tensor]:
    """`extract_span` for a batch of (source, start, end)."""
    device = torch.device(device)
    chunks = (chunk for index, span in enumerate(spans) for chunk in _chunks(index, *span))
    parts: list[list[torch.Tensor]] = [[] for _ in spans]
    max_seconds = _CPU_BATCH_SECONDS if device.type == "cpu" else _GPU_BATCH_SECONDS
    for batch in _batches(chunks, max_seconds):
        features = _extract_batch(batch, device).split([len(chunk.samples) for chunk in batch])
        for chunk, rows in zip(batch, features, strict=True):
            parts[chunk.source_index].append(rows[:, chunk.keep])
    # Outside inference mode, so that the copies can enter a network that is being trained.
    return [torch.cat(pieces, dim=1) for pieces in parts]


def _chunks(index: int, source: AudioSource, start: float, end: float | None) -> Iterator[_Chunk]:
    """Overlapping chunks from one pass over the audio: seeking in lossy formats is inexact."""
    with open_audio(source) as audio:
        rate = audio.sampling_rate
        context = _CONTEXT_SECONDS * rate
        blocks = audio.blocks(_CHUNK_SECONDS * rate, start, end)
        samples = next(blocks)
        total, first, done = samples.shape[1], 0, 0
        for block in blocks:
            stop = (samples.shape[1] - context) // rate * FRAMES_PER_SECOND
            if block.shape[1] == _CHUNK_SECONDS * rate:  # a last, shorter block joins this chunk
                yield _Chunk(index, samples, rate, slice(first, stop))
                done += stop - first
                samples, first = samples[:, -2 * context :], _CONTEXT_SECONDS * FRAMES_PER_SECOND
            samples = np.concatenate((samples, block), axis=1)
            total += block.shape[1]
        left = max(0, num_frames(total, rate) - done)
        yield _Chunk(index, samples, rate, slice(first, first + left))


def _batches(chunks: Iterable[_Chunk], max_seconds: float) -> Iterator[list[_Chunk]]:
    """Runs of chunks of one sampling rate that hold at most `max_seconds`, padding included."""
    batch: list[_Chunk] = []
    rows = longest = 0
    for chunk in chunks:
        channels, length = chunk.samples.shape
        full = (rows + channels) * max(longest, length) > max_seconds * chunk.sampling_rate
        if batch and (full or chunk.sampling_rate != batch[0].sampling_rate):
            yield batch
            batch, rows, longest = [], 0, 0
        batch.append(chunk)
        rows, longest = rows + channels, max(longest, length)
    if batch:
        yield batch


@torch.inference_mode()
def _extract_batch(batch: list[_Chunk], device: torch.device) -> torch.Tensor:
    """(row, frame, 4), with a row for each channel of each chunk."""
    rate = batch[0].sampling_rate
    rows = [row for chunk in batch for row in chunk.samples]
    longest = max(len(row) for row in rows)
    samples = np.zeros((len(rows), longest), np.float32)
    for padded, row in zip(samples, rows, strict=True):
        row.clip(-_MAX_SAMPLE, _MAX_SAMPLE, out=padded[: len(row)])
    # Every row runs on until its windows hold only zeros, so more padding changes nothing.
    length = max(longest * FRAMES_PER_SECOND // rate + 8, *(chunk.keep.stop for chunk in batch))
    analysis = analysis_for(rate, device)
    power = power_spectrum(torch.from_numpy(samples).to(device), analysis, length)
    f0, voicing = track_pitch(power, analysis)
    columns = f0, voicing, energy_db(power, analysis), speaking_rate(power, f0 > 0, analysis)
    return torch.stack(columns, dim=2)


def features(audio: str | AudioSource, device: str = "cpu") -> np.ndarray:
    """One recording's frames as `rescoring features` stores them: (frame, 4), in the order of
    `NAMES`, or (channel, frame, 4) if it has several channels."""
    frames = extract([Path(audio) if isinstance(audio, str) else audio], device)[0].cpu().numpy()
    return frames[0] if len(frames) == 1 else frames
