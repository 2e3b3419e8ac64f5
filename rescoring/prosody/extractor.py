"""Frame prosody as a Lhotse feature extractor. Importing this module registers it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from lhotse.features.base import FeatureExtractor, register_extractor

from rescoring.audio import Waveform
from rescoring.prosody import frames

Array = np.ndarray | torch.Tensor


@dataclass
class ProsodyConfig:
    device: str = "cpu"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(data: dict[str, Any]) -> "ProsodyConfig":
        return ProsodyConfig(**data)


@register_extractor
class ProsodyExtractor(FeatureExtractor):
    """F0, voicing, energy and rate: (frame, 4) for mono audio, else (channel, frame, 4).

    Like Lhotse's own extractors, it answers numpy with numpy and torch with torch.
    """

    name = "rescoring-prosody"
    config_type = ProsodyConfig

    @property
    def frame_shift(self) -> float:
        return frames.FRAME_SECONDS

    @property
    def device(self) -> str:
        return self.config.device

    def feature_dim(self, sampling_rate: int) -> int:
        return len(frames.NAMES)

    def extract(self, samples: Array, sampling_rate: int) -> Array:
        return self.extract_batch([samples], sampling_rate)[0]

    def extract_batch(
        self,
        samples: Array | Sequence[Array],
        sampling_rate: int,
        lengths: Array | Sequence[int] | None = None,
    ) -> Array | list[Array]:
        """A list of clips, or one array with a clip in each row, padded if `lengths` is given.

        The result is a list, or one array if the clips came in one and have as many frames each.
        """
        if isinstance(samples, Array) and samples.ndim == 1:
            return self.extract(samples, sampling_rate)
        clips: list[Any] = list(samples)
        if lengths is not None:
            clips = [clip[..., : int(n)] for clip, n in zip(clips, lengths, strict=True)]
        waveforms = [Waveform(clip, sampling_rate) for clip in clips]
        features = [rows.squeeze(0) for rows in frames.extract(waveforms, self.device)]

        def like_input(result: torch.Tensor) -> Array:
            return result if isinstance(clips[0], torch.Tensor) else result.cpu().numpy()

        if isinstance(samples, Array) and len({rows.shape for rows in features}) == 1:
            return like_input(torch.stack(features))
        return [like_input(rows) for rows in features]
