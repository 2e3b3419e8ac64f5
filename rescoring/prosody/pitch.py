"""F0 and voicing: peaks of the window-corrected autocorrelation, tracked by Viterbi.

The model is that of Praat's autocorrelation method, whose names the costs keep. The autocorrelation
comes from the power spectrum, so a period shows even where the fundamental has been filtered out.
"""

import math
from functools import lru_cache

import torch
from torch.nn.functional import pad

from rescoring.prosody.spectrum import Analysis, neighbours

MIN_F0_HZ, MAX_F0_HZ = 60, 600
_BAND_HZ = (30, 70, 900, 1800)  # higher harmonics add more noise than evidence
_LAG_RATE = 8000
_LAGS = range(_LAG_RATE // MAX_F0_HZ - 1, _LAG_RATE // MIN_F0_HZ + 2)
_CANDIDATES = 5
_VOICING_THRESHOLD = 0.45
_SILENCE_THRESHOLD = 0.03  # amplitude, as a share of the loudest frame nearby
_NEARBY_FRAMES = 140
_OCTAVE_COST = 0.02
_OCTAVE_JUMP_COST = 0.35
_VOICED_UNVOICED_COST = 0.14
_NO_CANDIDATE = -4.0
_TINY = 1e-30


@lru_cache(maxsize=16)
def _lag_basis(analysis: Analysis) -> torch.Tensor:
    """(bin, 1 + lag): power to autocorrelation at lag 0 and `_LAGS`, divided by the window's own."""
    size, device = len(analysis.window), analysis.window.device
    seconds = torch.tensor([0, *_LAGS], device=device) / _LAG_RATE
    cosines = torch.cos(2 * math.pi * analysis.hertz[:, None] * seconds)
    window_power = torch.fft.rfft(analysis.window, size).abs().square()[: len(cosines)]
    window_power[0] /= 2  # every other bin has a mirror image
    taper = window_power @ cosines / window_power.sum()
    basis = analysis.band(*_BAND_HZ)[:, None] * cosines / taper
    return basis[: int((analysis.hertz < _BAND_HZ[-1]).sum())]


def _candidates(correlation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The best peaks of (row, frame, lag): F0 and height, each (row, frame, candidate)."""
    left, centre, right = correlation[..., :-2], correlation[..., 1:-1], correlation[..., 2:]
    rise, fall = centre - left, centre - right
    # A parabola through three lags gives a peak's place and height.
    slope = rise - fall
    shift = slope / (rise + fall).clamp_(min=1e-6)  # in half lags
    height = torch.addcmul(centre, slope, shift, value=0.125)
    height = 1 - (height - 1).abs_()  # the window correction overshoots where loudness changes
    height.masked_fill_(torch.minimum(rise, fall) <= 0, _NO_CANDIDATE)
    lags = torch.arange(_LAGS.start + 1, _LAGS.stop - 1, device=correlation.device)
    best = (height - _OCTAVE_COST * torch.log2(lags)).topk(_CANDIDATES, sorted=False).indices
    lag = best + (_LAGS.start + 1) + shift.gather(2, best).clamp_(-1, 1) / 2
    return _LAG_RATE / lag, height.gather(2, best)


def best_path(steps: torch.Tensor) -> torch.Tensor:
    """Exact Viterbi in log2(frames) tensor operations, not one for each frame.

    `steps` is (from, to, row, frame): the score of entering each frame. Returns (row, frame)
    states, for a path that starts in state 0. Neighbouring steps merge by max-plus products until
    one is left; going back down, the states at the ends of a merged step fix the one in its middle.
    """
    levels = []
    while steps.shape[3] > 1:
        count = steps.shape[3]
        if count % 2:
            steps = pad(steps, (0, 1))
        first, second = steps[..., 0::2].contiguous(), steps[..., 1::2].contiguous()
        through = first[:, :, None] + second  # (from, middle, to, row, pair)
        levels.append((through, count))
        steps = through.amax(1)
    states = steps[0].argmax(0)  # (row, step): where each step ends
    for through, count in reversed(levels):
        size = len(through)
        ends = pad(states, (1, -1)) * size**2 + states
        middles = torch.arange(0, size**2, size, device=states.device)[:, None, None]
        middle = through.flatten(0, 2).gather(0, ends + middles).max(0).indices
        states = torch.stack((middle, states), dim=2).flatten(1)[:, :count]
    return states


def track_pitch(power: torch.Tensor, analysis: Analysis) -> tuple[torch.Tensor, torch.Tensor]:
    """(row, frame, bin) to F0 in Hz, 0 where unvoiced, and voicing strength; each (row, frame)."""
    basis = _lag_basis(analysis)
    correlation = power[..., : len(basis)] @ basis
    mean_square = correlation[..., 0] + _TINY
    f0, height = _candidates(correlation[..., 1:] / mean_square[..., None])
    f0, height = (x.permute(2, 0, 1).contiguous() for x in (f0, height))  # (candidate, row, frame)

    loudness = (mean_square / neighbours(mean_square, _NEARBY_FRAMES).amax(2)).sqrt()
    quiet = (2 - loudness * ((1 + _VOICING_THRESHOLD) / _SILENCE_THRESHOLD)).clamp(min=0)
    octaves = torch.log2(f0 / MAX_F0_HZ)
    # State 0 is unvoiced, and the others are the candidates.
    scores = torch.cat(((_VOICING_THRESHOLD + quiet)[None], height + _OCTAVE_COST * octaves))
    jumps = (octaves.roll(1, 2)[:, None] - octaves).abs_().mul_(_OCTAVE_JUMP_COST)
    costs = pad(jumps, (0, 0, 0, 0, 1, 0, 1, 0), value=_VOICED_UNVOICED_COST)
    costs[0, 0] = 0
    # Scores are relative to staying unvoiced, so the silence that pads a row adds exactly nothing.
    states = best_path(scores - scores[0] - costs)[None]

    def chosen(unvoiced: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        return torch.cat((unvoiced[None], candidates)).gather(0, states)[0]

    voicing = chosen(height.amax(0) - quiet, height).clamp(0, 1)
    return chosen(torch.zeros_like(quiet), f0), voicing
