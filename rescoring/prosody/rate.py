"""Speaking rate: syllable nuclei a second. A nucleus is a voiced peak of loudness between dips."""

import torch

from rescoring.prosody.spectrum import FRAMES_PER_SECOND, Analysis, band, neighbours

_VOWEL_BAND_HZ = (200, 400, 2400, 3000)  # the first two formants, without the murmur of nasals
_PEAK_FRAMES = 5  # nuclei lie more than 50 ms apart
_DIP_FRAMES = 15
_FULL_DIP = 0.5  # of the peak's power; a shallower dip counts in part, so the signal has no jumps
_SMOOTHING_FRAMES = 50


def speaking_rate(power: torch.Tensor, voiced: torch.Tensor, analysis: Analysis) -> torch.Tensor:
    """(row, frame, bin) and (row, frame) to (row, frame). Only ratios of power enter."""
    envelope = power @ band(analysis, _VOWEL_BAND_HZ)
    around = neighbours(envelope, _DIP_FRAMES)
    near = around[..., _DIP_FRAMES - _PEAK_FRAMES : _DIP_FRAMES + _PEAK_FRAMES + 1]
    # Strict on one side, so that a plateau counts once.
    peak = (envelope > near[..., :_PEAK_FRAMES].amax(2)) & (envelope >= near.amax(2))
    dip = torch.maximum(around[..., :_DIP_FRAMES].amin(2), around[..., -_DIP_FRAMES:].amin(2))
    weight = ((1 - dip / envelope) / _FULL_DIP).clamp(0, 1)
    near_voice = neighbours(voiced, 2).any(2)
    nuclei = weight.masked_fill(~(peak & near_voice), 0)
    window = torch.hann_window(2 * _SMOOTHING_FRAMES + 1, periodic=False, device=power.device)
    window *= FRAMES_PER_SECOND / _SMOOTHING_FRAMES  # a Hann window sums to half its width
    return neighbours(nuclei, _SMOOTHING_FRAMES).contiguous() @ window
