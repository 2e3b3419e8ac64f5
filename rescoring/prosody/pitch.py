"""F0 and voicing: peaks of the window-corrected autocorrelation, tracked by Viterbi.

The model is that of Praat's autocorrelation method, whose names the costs keep. The autocorrelation
comes from the power spectrum, so a period shows even where the fundamental has been filtered out.
"""

import math
from functools import lru_cache

import torch
from torch.nn.functional import pad

from rescoring.prosody.spectrum import Analysis, band, neighbours

MIN_F0_HZ, MAX_F0_HZ = 60, 600
_BAND_HZ = (30, 70, 900, 1800)  # higher harmonics add more noise than evidence
_ENVELOPE_HZ = 200
_ENVELOPE_FLOOR = 0.1  # of the mean band, so that bands of mere noise are not raised
_LAG_RATE = 8000
_LAGS = range(_LAG_RATE // MAX_F0_HZ - 1, _LAG_RATE // MIN_F0_HZ + 1)
_CANDIDATES = 4
_LAGS_PER_CANDIDATE = 8  # of peaks within a millisecond, only one can be the period
# Tuned on synthetic vowels and on LibriSpeech dev-clean, each also noisy and in the telephone band.
_VOICING_THRESHOLD = 0.39
_SILENCE_THRESHOLD = 0.03  # amplitude, as a share of the loudest frame nearby
_NEARBY_FRAMES = 140
_OCTAVE_COST = 0.04
_OCTAVE_JUMP_COST = 0.5
_VOICED_UNVOICED_COST = 0.2
_TINY = 1e-30


@lru_cache(maxsize=16)
def _matrices(analysis: Analysis) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The pitch band's weights (bin,); overlapping bands that sum to 1 (band, bin); and the map
    from power to autocorrelation at lag 0 and `_LAGS`, divided by the window's own (1 + lag, bin).
    """
    hertz = analysis.hertz[analysis.hertz < _BAND_HZ[-1]]
    weights = band(analysis, _BAND_HZ)[: len(hertz)]
    centres = torch.arange(0, _BAND_HZ[-1] + _ENVELOPE_HZ, _ENVELOPE_HZ, device=hertz.device)
    triangles = (1 - (hertz - centres[:, None]).abs() / _ENVELOPE_HZ).clamp(min=0)
    seconds = torch.tensor([0, *_LAGS], device=hertz.device) / _LAG_RATE
    cosines = torch.cos(2 * math.pi * seconds[:, None] * hertz)
    window_power = torch.fft.rfft(analysis.window).abs().square()[: len(hertz)]
    window_power[0] /= 2  # every other bin has a mirror image
    taper = cosines @ window_power / window_power.sum()
    return weights, triangles, weights * cosines / taper[:, None]


def _candidates(correlation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The best peaks of (lag, row, frame): F0 and height, each (candidate, row, frame)."""
    left, centre, right = correlation[:-2], correlation[1:-1], correlation[2:]
    rise, fall = centre - left, centre - right
    # A parabola through three lags gives a peak's place and height. The work is in place, because
    # fresh memory costs more than the arithmetic.
    slope, is_peak = rise - fall, torch.minimum(rise, fall).gt_(0)
    shift = torch.div(slope, rise.add_(fall).clamp_(min=1e-6), out=rise)  # in half lags
    height = torch.addcmul(centre, slope, shift, value=0.125, out=fall)
    # The window correction overshoots 1 where loudness changes; fold that back.
    height = torch.addcmul(is_peak, height.sub_(1).abs_(), is_peak, value=-1, out=height)
    height.clamp_(min=0)

    # `topk` and `argmax` are slow on a CPU and `amax` is fast, so a key carries its own index.
    count = len(height)
    index = torch.arange(count, dtype=height.dtype, device=height.device)[:, None, None]
    lags = index + _LAGS[1]
    keys = torch.add(2**13 * (1 - _OCTAVE_COST * torch.log2(lags)), height, alpha=2**13, out=slope)
    keys = torch.add(index, keys.floor_(), alpha=count, out=keys)  # exact in float32
    keys = keys.unflatten(0, (-1, _LAGS_PER_CANDIDATE)).amax(1)
    tops = []
    for _ in range(_CANDIDATES):
        tops.append(keys.amax(0))
        keys *= (tops[-1] - keys).sign_()
    best = torch.stack(tops).long() % count
    lag = best + _LAGS[1] + shift.gather(0, best).clamp_(-1, 1) / 2
    return _LAG_RATE / lag, height.gather(0, best)


def best_path(steps: torch.Tensor) -> torch.Tensor:
    """Exact Viterbi in log2(frames) tensor operations, not one for each frame.

    `steps` is (from, to, row, frame): the score of entering each frame. Returns (row, frame)
    states, for a path that starts in state 0. Neighbouring steps merge by max-plus products until
    one is left; going back down, the states at the ends of a merged step fix the one in its middle.
    """
    size, _, rows, frames = steps.shape
    levels = []
    while steps.shape[3] > 1:
        if steps.shape[3] % 2:
            steps = pad(steps, (0, 1))
        first, second = steps.view(size, size, rows, -1, 2).movedim(4, 0).contiguous()
        levels.append(first.unsqueeze(2) + second)  # (from, middle, to, row, pair)
        steps = levels[-1].amax(1)
    states = torch.zeros(rows, 2 ** len(levels) + 1, dtype=torch.long, device=steps.device)
    states[:, -1] = steps[0, :, :, 0].argmax(0)
    middles = torch.arange(0, size**2, size, device=steps.device)[:, None, None]
    stride = 2 ** len(levels)
    for through in reversed(levels):
        stop = through.shape[4] * stride
        ends = states[:, stride : stop + 1 : stride].add(states[:, :stop:stride], alpha=size**2)
        best = through.flatten(0, 2).gather(0, ends + middles).max(0).indices
        states[:, stride // 2 : stop : stride] = best
        stride //= 2
    return states[:, 1 : frames + 1]


def track_pitch(power: torch.Tensor, analysis: Analysis) -> tuple[torch.Tensor, torch.Tensor]:
    """(row, frame, bin) to F0 in Hz, 0 where unvoiced, and voicing strength; each (row, frame)."""
    weights, triangles, basis = _matrices(analysis)
    shape = power.shape[:2]
    power = power[..., : basis.shape[1]].flatten(0, 1)  # (row x frame, bin)
    mean_square = (power @ weights).view(shape) + _TINY
    # Half flattening the envelope keeps a harmonic on a formant from passing for the fundamental.
    envelope = triangles @ power.T
    gains = (envelope + _ENVELOPE_FLOOR * envelope.mean(0) + _TINY).rsqrt_()
    correlation = (basis @ (gains.T @ triangles).mul_(power).T).unflatten(1, shape)
    f0, height = _candidates(correlation[1:].div_(correlation[0] + _TINY))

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
