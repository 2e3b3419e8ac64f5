"""The short-time power spectrum of the telephone band, from which every frame feature is made.

Audio is only decimated by a whole factor, to between 8 and 16 kHz. Windows and bands are laid out
in seconds and hertz, so any sampling rate works without a resampler for fractional ratios.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch.nn.functional import pad

FRAMES_PER_SECOND = 100
WINDOW_SECONDS = 0.048  # three periods of a low voice
TOP_HZ = 3600
_FFT_SECONDS = 0.064  # the window and the longest period, so that lags do not wrap around
_LOWEST_RATE = 8000
_FILTER_REACH = 12  # decimated samples on each side; 50 dB down wherever aliases reach TOP_HZ
_FILTER_BLOCK = 32
_CACHED_FRAMES = 192  # as many as stay in a CPU's cache from window to power


@dataclass(frozen=True, eq=False)
class Analysis:
    """How audio of one sampling rate is cut into frames."""

    factor: int
    rate: float  # after decimation
    window: torch.Tensor  # (FFT size,), scaled so that a frame's bins sum to its mean square
    hertz: torch.Tensor  # (bin,)


@lru_cache(maxsize=64)
def band(analysis: Analysis, corners_hz: tuple[int, int, int, int]) -> torch.Tensor:
    """(bin,) weights that rise between the first two corners and fall between the last two."""
    start, full, last, stop = corners_hz
    rise, fall = (analysis.hertz - start) / (full - start), (stop - analysis.hertz) / (stop - last)
    return torch.minimum(rise, fall).clamp(0, 1)


@lru_cache(maxsize=16)
def analysis_for(sampling_rate: int, device: torch.device) -> Analysis:
    factor = max(1, sampling_rate // _LOWEST_RATE)
    rate = sampling_rate / factor
    size = 64 * math.ceil(round(_FFT_SECONDS * rate) / 64)
    phase = (torch.arange(size, device=device) - size // 2) / (WINDOW_SECONDS * rate)
    window = torch.cos(math.pi * phase).square() * (phase.abs() < 0.5)
    window *= (2 / size / window.square().sum()).sqrt()
    bins = min(size // 2, int(TOP_HZ * size / rate)) + 1
    return Analysis(factor, rate, window, torch.arange(bins, device=device) * (rate / size))


@lru_cache(maxsize=16)
def _low_pass(factor: int, device: torch.device) -> torch.Tensor:
    """(sample in, sample out): a banded matrix, which is far faster than a strided convolution."""
    reach = _FILTER_REACH * factor
    taps = torch.sinc(torch.arange(-reach, reach + 1) / factor)
    taps *= torch.kaiser_window(len(taps), periodic=False, beta=5.0)
    taps /= taps.sum()
    columns = [
        pad(taps, (i * factor, (_FILTER_BLOCK - i) * factor - 1)) for i in range(_FILTER_BLOCK)
    ]
    return torch.stack(columns, dim=1).to(device)


def power_spectrum(samples: torch.Tensor, analysis: Analysis, num_frames: int) -> torch.Tensor:
    """(row, sample) to (row, frame, bin). Frame i is centred on (i + 0.5) x 10 ms."""
    size, factor = len(analysis.window), analysis.factor
    hop = analysis.rate / FRAMES_PER_SECOND
    lead = size // 2 - round(hop / 2)
    length = _FILTER_BLOCK * math.ceil((num_frames * hop + size) / _FILTER_BLOCK)
    reach = _FILTER_REACH if factor > 1 else 0
    before = (lead + reach) * factor
    samples = pad(samples, (before, (length + 2 * reach) * factor - before - samples.shape[1]))
    if factor > 1:
        matrix = _low_pass(factor, samples.device)
        blocks = samples.unfold(1, len(matrix), _FILTER_BLOCK * factor)
        samples = (blocks.contiguous() @ matrix).flatten(1)
    if hop.is_integer():
        frames = samples.unfold(1, size, int(hop))[:, :num_frames]
    else:
        starts = torch.arange(num_frames, dtype=torch.float64, device=samples.device) * hop
        frames = samples.unfold(1, size, 1)[:, (starts + 0.5).long()]
    power = samples.new_empty(len(samples), num_frames, len(analysis.hertz))
    step = num_frames if samples.is_cuda else max(1, _CACHED_FRAMES // len(samples))
    for block, out in zip(frames.split(step, 1), power.split(step, 1), strict=True):
        block = (block - block.mean(2, keepdim=True)).mul_(analysis.window)
        parts = torch.view_as_real(torch.fft.rfft(block))[:, :, : out.shape[2]].square_()
        torch.add(*parts.unbind(3), out=out)
    return power


def neighbours(signal: torch.Tensor, reach: int) -> torch.Tensor:
    """(row, frame) to a view (row, frame, 2 x reach + 1), with zeros beyond the ends."""
    return pad(signal, (reach, reach)).unfold(1, 2 * reach + 1, 1)
