"""How other recognizers would have timed an aligner's words, and how a noisy room would sound."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rescoring.lattice import Floats
from rescoring.prosody.frames import ENERGY, F0
from rescoring.streams import Stream, following

STYLES = ("aligned", "abutting", "spikes", "starts")


def _on_grid(times: Floats, step: float) -> Floats:
    return np.round(np.round(times / step) * step, 2)


def _retimed(start: Floats, end: Floats, style: str, random: np.random.Generator) -> Floats:
    count, length, next_start = len(start), end - start, following(start)
    if style == "abutting":  # Whisper: a pause goes to either word, unless it ends a window
        pause = np.nan_to_num(next_start - end)
        closed = (pause < 0.4) | (random.random(count) < np.where(pause < 2, 0.5, 0.0))
        share = np.clip(random.uniform(-1, 2, count), 0, 1)
        end = np.maximum(start, end + closed * share * pause + random.normal(0, 0.025, count))
        start = np.where(following(closed.astype(float), -1) == 1, following(end, -1), start)
        return _on_grid(np.stack([start, end]), 0.02)
    late = start + np.minimum(random.uniform(0, 0.1, count), length / 2)
    if style == "spikes":  # CTC: from the first token's frame to the last's
        step, early = random.choice([0.02, 0.04]), random.uniform(0.02, 0.11, count)
        return _on_grid(np.stack([late, np.maximum(late + step, end - early)]), step)
    next_late = following(late)  # a transducer gives only starts
    return _on_grid(np.stack([late, np.where(np.isnan(next_late), late + 0.3, next_late)]), 0.04)


def restyled(stream: Stream, style: str, random: np.random.Generator) -> Stream:
    """The stream in one of `STYLES`. Only an aligner gives phones."""
    if style == "aligned":
        return stream
    start, end = _retimed(stream.start, stream.end, style, random)
    tokens = [word._replace(phones=()) if word.phones else word for word in stream.tokens]
    return replace(stream, tokens=tokens, start=start, end=np.maximum(start, end))


def with_noise(frames: Tensor, random: np.random.Generator) -> Tensor:
    """Frames as under steady noise, 12 to 35 dB below the peak, which hides weak voicing."""
    energy = frames[..., ENERGY]
    level = float(energy.max()) - random.uniform(12, 35)
    noise = torch.from_numpy(random.normal(level, 1.0, energy.shape)).to(energy)
    noisy = frames.clone()
    noisy[..., ENERGY] = 10 * torch.log10(10 ** (energy / 10) + 10 ** (noise / 10))
    noisy[..., F0] *= energy > noise
    return noisy
