"""The two networks for dialog acts: one on prosody alone, and a tagger that also reads words."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rescoring.classifiers.units import WordEmbedding

_FEATURE_WIDTH, _WORD_WIDTH, _WIDTH, _CONTEXT_WIDTH = 64, 96, 160, 96
_PLACES = 6  # words further from a sentence's edge share one position
_DROPOUT = 0.2
_MOST_DEVIATIONS = 5.0


class FeatureEncoder(nn.Module):
    """(..., feature) to (..., width). NaN counts as the mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.zeros(features))
        self.linear = nn.Linear(features, _FEATURE_WIDTH)

    def standardise_on(self, features: Tensor) -> None:
        """A feature that is absent or constant here, such as F0 without audio, is never read."""
        mean = features.nanmean(dim=0)
        deviation = (features - mean).square().nanmean(dim=0).sqrt()
        self.mean.copy_(mean.nan_to_num())
        self.scale.copy_(torch.where(deviation > 1e-3, 1 / deviation, torch.zeros_like(mean)))

    def forward(self, features: Tensor) -> Tensor:
        standard = ((features - self.mean) * self.scale).nan_to_num()
        return self.linear(standard.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)).relu()


class ActProsody(nn.Module):
    """(..., feature) to (..., act) logits."""

    def __init__(self, features: int, acts: int) -> None:
        super().__init__()
        self.features = FeatureEncoder(features)
        self.head = nn.Sequential(
            nn.Linear(_FEATURE_WIDTH, _FEATURE_WIDTH), nn.ReLU(), nn.Linear(_FEATURE_WIDTH, acts)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.features(features))


class ActTagger(nn.Module):
    """Convolutions over each sentence's words, then a BiLSTM over all speakers' sentences."""

    def __init__(self, units: int, features: int, acts: int) -> None:
        super().__init__()
        self.embedding = WordEmbedding(units, _WORD_WIDTH)
        self.place = nn.Embedding(_PLACES * _PLACES, _WORD_WIDTH)
        nn.init.normal_(self.place.weight, std=0.1)
        self.lower = nn.Linear(3 * _WORD_WIDTH, _WIDTH)
        self.upper = nn.Linear(3 * _WIDTH, _WIDTH)
        self.features = FeatureEncoder(features)
        self.join = nn.Linear(2 * _WIDTH + _FEATURE_WIDTH, _WIDTH)
        self.context = nn.LSTM(_WIDTH, _CONTEXT_WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(_WIDTH + 2 * _CONTEXT_WIDTH, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, acts),
        )
        self.dropout = nn.Dropout(_DROPOUT)

    def encode(self, units: Tensor, lengths: Tensor) -> Tensor:
        """(word, unit), the strings one after another, to (string, width); zeros for no words."""
        if not len(units):
            return self.place.weight.new_zeros(len(lengths), 2 * _WIDTH)
        index, first = torch.arange(len(units), device=units.device), lengths.cumsum(0) - lengths
        before = index - first.repeat_interleave(lengths)
        after = lengths.repeat_interleave(lengths) - 1 - before
        place = before.clamp(max=_PLACES - 1) * _PLACES + after.clamp(max=_PLACES - 1)
        has_left, has_right = (before > 0).float()[:, None], (after > 0).float()[:, None]

        def with_neighbours(x: Tensor) -> Tensor:
            return torch.cat([x.roll(1, 0) * has_left, x, x.roll(-1, 0) * has_right], dim=1)

        hidden = self.dropout(self.embedding(units) + self.place(place))
        hidden = self.lower(with_neighbours(hidden)).relu()
        hidden = hidden + self.upper(with_neighbours(hidden)).relu()  # (word, width)
        pooled = [functional.embedding_bag(index, hidden, first, mode=m) for m in ("max", "mean")]
        return torch.cat(pooled, dim=1)

    def forward(self, encoded: Tensor, features: Tensor) -> Tensor:
        """(batch, sentence, width) and (batch, sentence, feature) to (batch, sentence, act)."""
        own = self.join(torch.cat([self.dropout(encoded), self.features(features)], dim=2)).relu()
        return self.head(torch.cat([own, self.context(own)[0]], dim=2))
