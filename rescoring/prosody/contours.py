"""Boundary features from the audio: pitch and energy over the word, and in windows on each side.

Frames are summed once; after that a boundary costs a few gathers, so that a lattice can afford one
for each distinct word start, word end and next start.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from rescoring.lattice import Floats
from rescoring.prosody.frames import FRAME_SECONDS
from rescoring.prosody.speaker import Voice, frame_index

# Window edges in frames: back from where the speech stops, and on from where it resumes.
_BEFORE = (100, 60, 40, 30, 22, 16, 11, 7, 3, 0)
_AFTER = (0, 4, 8, 13, 20, 30, 50, 100)
_SEARCH_FRAMES = 7  # how far a recognizer's word edge may lie from the pause that it belongs to
_SIDE_FRAMES = 30
_SAMPLES = 16  # the frames of a span that give its extremes and slope
_ROWS = 20_000  # boundaries at a time, which bounds memory

_WINDOWS = [f"{10 * a}_to_{10 * b}ms_before" for a, b in pairwise(_BEFORE)]
_WINDOWS += [f"{10 * a}_to_{10 * b}ms_after" for a, b in pairwise(_AFTER)]
_SHAPE = (
    "energy_mean_db", "energy_max_db", "energy_min_db", "energy_slope_db_per_second",
    "pitch_mean_semitones", "pitch_max_semitones", "pitch_min_semitones",
    "pitch_slope_semitones_per_second",
)  # fmt: skip
WORD_NAMES = tuple(f"word_{name}" for name in _SHAPE)
CONTOUR_NAMES = (
    "sounding_seconds", "audio_pause_seconds", "silence_seconds", "pause_energy_db",
    "last_pitch_semitones", "next_pitch_semitones", "pitch_reset_semitones", "energy_reset_db",
    "rate_before_ratio", "rate_after_ratio", "pitch_spread_semitones", "noise_db",
    *(f"{side}_{name}" for side in ("before", "after") for name in _SHAPE),
    *(f"pitch_{window}_semitones" for window in _WINDOWS),
    *(f"voiced_{window}_share" for window in _WINDOWS),
    *(f"energy_{window}_db" for window in _WINDOWS),
)  # fmt: skip


def _nearest(flags: Tensor) -> tuple[Tensor, Tensor]:
    """For each frame edge, the edge after the last flagged frame before it (or 0), and the edge
    before the first flagged frame after it (or the end)."""
    edges = torch.arange(len(flags) + 1, device=flags.device)
    before = torch.cat([edges[:1], edges[1:] * flags]).cummax(0).values
    after = torch.cat([edges[:-1].masked_fill(~flags, len(flags)), edges[-1:]])
    return before, after.flip(0).cummin(0).values.flip(0)


class _Track:
    def __init__(self, voice: Voice) -> None:
        self.voice, self.frames = voice, len(voice.pitch)
        signals = (voice.pitch, voice.voiced, voice.energy, voice.silent, voice.rate)
        sums = torch.stack([signal.float() for signal in signals]).cumsum(1, dtype=torch.float64)
        self.sums = torch.nn.functional.pad(sums, (1, 0))  # (signal, frame edge)
        self.silence_before, self.silence_after = _nearest(voice.silent)
        self.sound_before, self.sound_after = _nearest(~voice.silent)
        self.voicing_before, self.voicing_after = _nearest(voice.voiced)

    def clipped(self, edges: Tensor) -> Tensor:
        return edges.clamp(0, self.frames)

    def means(self, first: Tensor, last: Tensor) -> tuple[Tensor, ...]:
        """Pitch, voicing, energy, silence and rate; NaN over an empty window."""
        first, last = self.clipped(first), self.clipped(last)
        means = (self.sums[:, last] - self.sums[:, first]).float() / (last - first)
        return (means[0] / means[1], *means[1:])

    def shape(self, first: Tensor, last: Tensor) -> Tensor:
        """(boundary, `_SHAPE`)"""
        steps = (torch.arange(_SAMPLES, device=first.device) + 0.5) / _SAMPLES
        offsets = ((last - first)[:, None] * steps).long()  # (boundary, sample)
        frames = (first[:, None] + offsets).clamp(0, self.frames - 1)
        values = torch.stack([self.voice.energy[frames], self.voice.pitch[frames]], 1)
        voiced = self.voice.voiced[frames]
        unused = torch.stack([torch.zeros_like(voiced), ~voiced], 1)
        weight = ~unused / (~unused).sum(2, keepdim=True)  # (boundary, signal, sample)
        mean = (weight * values).sum(2)
        seconds = offsets[:, None] * FRAME_SECONDS
        seconds = seconds - (weight * seconds).sum(2, keepdim=True)
        # The ridge keeps the slope over a frame or two near zero.
        slope = (weight * seconds * values).sum(2) / ((weight * seconds**2).sum(2) + 2e-4)
        highest = values.masked_fill(unused, -torch.inf).amax(2) + 0 * mean
        lowest = values.masked_fill(unused, torch.inf).amin(2) + 0 * mean
        return torch.stack([mean, highest, lowest, slope], 2).flatten(1)

    def edges(self, start: Tensor, end: Tensor, following: Tensor) -> tuple[Tensor, ...]:
        """Where the word's sound begins and stops, and where sound resumes. Recognizers whose words
        abut, or are mere spikes, thereby give the pauses that an aligner would."""
        low = torch.maximum(self.clipped(end - _SEARCH_FRAMES), (start + end) // 2)
        high = self.clipped(following + _SEARCH_FRAMES)
        first_silent, last_silent = self.silence_after[low], self.silence_before[high]
        paused = first_silent < high
        stop = torch.where(paused, self.sound_before[first_silent], end)
        resume = torch.where(paused, self.sound_after[last_silent], following)
        stop = torch.maximum(stop, torch.minimum(start + 3, end))
        return torch.minimum(self.sound_after[start], stop), stop, torch.maximum(resume, stop)

    def features(self, start: Tensor, end: Tensor, following: Tensor, last: Tensor) -> Tensor:
        begin, stop, resume = self.edges(start, end, following)
        pause = (resume - stop) * FRAME_SECONDS
        _, _, pause_energy, silence, _ = self.means(stop, resume)
        # Nothing after a speaker's last word counts: it would tell where the clip was cut.
        unknown = torch.where(last, torch.nan, 0.0)
        before = stop[:, None] - stop.new_tensor(_BEFORE)
        after = resume[:, None] + stop.new_tensor(_AFTER)
        past = self.means(before[:, :-1], before[:, 1:])
        future = [side + unknown[:, None] for side in self.means(after[:, :-1], after[:, 1:])]
        voiced_until, voiced_from = self.voicing_before[stop], self.voicing_after[resume]
        last_pitch = self.means(voiced_until - 4, voiced_until)[0]
        next_pitch = self.means(voiced_from, voiced_from + 6)[0] + unknown
        shape_before = self.shape(stop - _SIDE_FRAMES, stop)
        shape_after = self.shape(resume, resume + _SIDE_FRAMES) + unknown[:, None]
        singles = [
            (stop - begin) * FRAME_SECONDS,
            pause.clamp(max=10) + unknown,
            (pause * silence.nan_to_num()).clamp(max=10) + unknown,
            pause_energy + unknown,
            last_pitch,
            next_pitch,
            next_pitch - last_pitch,
            shape_after[:, 1] - shape_before[:, 1],
            self.means(stop - 50, stop)[4],
            self.means(resume, resume + 50)[4] + unknown,
            torch.full_like(pause, self.voice.pitch_spread),
            torch.full_like(pause, self.voice.noise_db),
        ]
        sides = [side[signal] for signal in range(3) for side in (past, future)]
        parts = [self.shape(begin, stop), torch.stack(singles, 1), shape_before, shape_after]
        return torch.cat(parts + sides, 1)


def contours(voice: Voice, start: Floats, end: Floats, next_start: Floats) -> Tensor:
    """(boundary, `WORD_NAMES` + `CONTOUR_NAMES`), on the voice's device."""
    track, device = _Track(voice), voice.pitch.device
    edges = [frame_index(t, track.frames, device) for t in (start, end, np.fmax(next_start, end))]
    last, untimed = (torch.from_numpy(np.isnan(t)).to(device) for t in (next_start, start))
    blocks = zip(*(column.split(_ROWS) for column in (*edges, last)), strict=True)
    rows = torch.cat([track.features(*block) for block in blocks])
    return rows.masked_fill_(untimed[:, None], torch.nan)
