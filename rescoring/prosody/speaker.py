"""One speaker's frames, normalised: pitch about the speaker's median, energy below their level."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rescoring.lattice import Floats
from rescoring.prosody.frames import ENERGY, F0, FRAME_SECONDS, RATE

_FLOOR_DB = -45.0  # below the speaker's level, energy tells of the room and not of the speech
_SILENCE_DB = -28.0
_SHORTEST_SILENCE_FRAMES = 5
_NO_SIGNAL_DB = -85.0
_PRIOR_RATE, _PRIOR_FRAMES = 4.0, 100  # syllables a second, and its weight against the speaker's


@dataclass(frozen=True, eq=False)
class Voice:
    """All tensors are (frame,)."""

    pitch: Tensor  # semitones above the median; 0 where unvoiced
    voiced: Tensor
    energy: Tensor  # dB above the level that a tenth of the speech exceeds
    silent: Tensor
    rate: Tensor  # relative to the speaker's mean
    in_words: Tensor
    pitch_spread: float  # the mean distance from the median, in semitones
    noise_db: float


def frame_index(seconds: Floats, frames: int, device: torch.device) -> Tensor:
    """The nearest frame edge, from 0 to `frames`. Unknown times give 0."""
    index = np.clip(np.round(np.nan_to_num(seconds) / FRAME_SECONDS), 0, frames)
    return torch.from_numpy(index.astype(np.int64)).to(device)


def frames_within(start: Floats, end: Floats, frames: int, device: torch.device) -> Tensor:
    steps = torch.bincount(frame_index(start, frames, device), minlength=frames + 1)
    steps -= torch.bincount(frame_index(end, frames, device), minlength=frames + 1)
    return steps.cumsum(0)[:-1] > 0


def _quantile(values: Tensor, share: float) -> Tensor:
    return values.kthvalue(1 + int(share * (len(values) - 1))).values


def _own_channel(frames: Tensor, in_words: Tensor) -> Tensor:
    """The channel that follows the speaker's words best; or the loudest at each frame, for words
    that move between channels. Channels are never added, so they cannot cancel."""
    if len(frames) == 1:
        return frames[0]
    loudest = frames[..., ENERGY].argmax(0)
    mix = frames[loudest, torch.arange(frames.shape[1], device=frames.device)]
    choices = torch.cat([mix[None], frames])
    energy = choices[..., ENERGY]
    energy = energy.clamp(min=float(_quantile(mix[in_words, ENERGY], 0.9)) + _FLOOR_DB)
    contrast = energy[:, in_words].mean(1) - energy[:, ~in_words].mean(1).nan_to_num()
    return choices[contrast.argmax()]


def voice_of(
    frames: Tensor, start: Floats, end: Floats, channel: int | None = None
) -> Voice | None:
    """From (channel, frame, 4) and the speaker's words. None if no voice is heard in them."""
    in_words = frames_within(start, end, frames.shape[1], frames.device)
    if not in_words.any():
        return None
    named = channel is not None and channel < len(frames)
    own = frames[channel] if named else _own_channel(frames, in_words)
    level = _quantile(own[in_words, ENERGY], 0.9)
    energy = (own[:, ENERGY] - level).clamp(_FLOOR_DB, 15)
    noise_db = float(_quantile(energy, 0.03))
    quiet = energy < min(max(_SILENCE_DB, noise_db + 5), -10)
    voiced = (own[:, F0] > 0) & ~quiet
    if level < _NO_SIGNAL_DB or not (voiced & in_words).any():
        return None
    semitones = 12 * torch.log2(own[:, F0].clamp(min=1))
    pitch = (semitones - semitones[voiced & in_words].median()).clamp(-12, 12) * voiced
    rates = own[in_words, RATE]
    mean_rate = (rates.sum() + _PRIOR_FRAMES * _PRIOR_RATE) / (len(rates) + _PRIOR_FRAMES)
    spread = float(pitch[voiced & in_words].abs().mean())
    return Voice(
        pitch,
        voiced,
        energy,
        _long_runs(quiet),
        own[:, RATE] / mean_rate,
        in_words,
        spread,
        noise_db,
    )


def _long_runs(quiet: Tensor) -> Tensor:
    """Drop the runs that are too short for a pause, by erosion and dilation."""
    size = _SHORTEST_SILENCE_FRAMES
    padded = torch.nn.functional.pad(quiet, (size - 1, size - 1), value=True)
    return padded.unfold(0, size, 1).all(1).unfold(0, size, 1).any(1)
