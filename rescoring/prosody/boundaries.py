"""The features of word boundaries as one matrix, in groups that may each be missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rescoring.lattice import Floats
from rescoring.prosody.contours import CONTOUR_NAMES, WORD_NAMES, contours
from rescoring.prosody.phones import phone_durations
from rescoring.prosody.speaker import Voice
from rescoring.prosody.timing import Features, Pace, neighbours, timing, turns
from rescoring.streams import Stream, streams_of
from rescoring.transcript import Sentence, Transcript, Word

AUDIO_GROUPS = ("word_tone", "contours")


def _group_names() -> dict[str, tuple[str, ...]]:
    (stream,) = streams_of(Transcript("", (Sentence((Word("a", 0.0, 1.0),)),)))
    pace = Pace.of(stream.start, stream.end)
    return {
        "timing": tuple(timing(stream.start, stream.end, stream.next_start, pace)),
        "neighbours": tuple(neighbours(stream, pace)),
        "turns": tuple(turns(stream)),
        "phones": tuple(phone_durations([], {})),
        "word_tone": WORD_NAMES,
        "contours": CONTOUR_NAMES,
    }


# A group's first feature is known whenever the group is.
GROUPS = _group_names()


@dataclass(frozen=True)
class FeatureSet:
    """The groups that a model reads, in the order of `GROUPS`."""

    groups: Sequence[str] = tuple(GROUPS)
    phone_norms: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in GROUPS[group]]

    @property
    def uses_audio(self) -> bool:
        return "contours" in self.groups

    def pause_seconds(self, rows: Tensor) -> Floats:
        """As heard, or else as the times give it."""
        given = rows[:, self.names.index("pause_seconds")]
        heard = rows[:, self.names.index("audio_pause_seconds")] if self.uses_audio else given
        return torch.where(heard.isnan(), given, heard).cpu().double().numpy()

    def of_stream(self, stream: Stream, voice: Voice | None) -> Tensor:
        """(word, feature)"""
        pace = Pace.of(stream.start, stream.end)
        extra = neighbours(stream, pace)
        if "turns" in self.groups:
            extra |= turns(stream)
        if "phones" in self.groups and any(word.phones for word in stream.tokens):
            extra |= phone_durations(stream.words, self.phone_norms)
        return self.of_arcs(stream.start, stream.end, stream.next_start, pace, voice, extra)

    def of_arcs(
        self,
        start: Floats,
        end: Floats,
        next_start: Floats,
        pace: Pace,
        voice: Voice | None,
        extra: Features | None = None,
    ) -> Tensor:
        """(arc, feature), on the voice's device if there is one."""
        known = timing(start, end, next_start, pace) | (extra or {})
        matrix = np.full((len(start), len(self.names)), np.nan, np.float32)
        for column, name in enumerate(self.names):
            if name in known:
                matrix[:, column] = known[name]
        rows = torch.from_numpy(matrix)
        if voice is not None and self.uses_audio and len(start):
            heard = contours(voice, start, end, next_start)
            rows = rows.to(heard.device)
            rows[:, -heard.shape[1] :] = heard
        return rows
