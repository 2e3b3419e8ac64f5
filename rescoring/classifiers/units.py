"""Words as sentencepiece units, so that a network has a vector for any spelling."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import sentencepiece
import torch
from torch import Tensor, nn

UNITS_PER_WORD = 4
PADDING, UNKNOWN_UNIT = 0, 1


class Units:
    def __init__(self, model: bytes) -> None:
        self.model = model  # a serialised sentencepiece model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._of_word = lru_cache(maxsize=1 << 18)(self._split)

    @staticmethod
    def train(words: Iterable[str], size: int) -> "Units":
        """At most `size` units for these running words."""
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in Counter(words).items()),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            split_by_unicode_script=False,  # or `don't` could never be one unit
            normalization_rule_name="identity",
            pad_id=PADDING,
            unk_id=UNKNOWN_UNIT,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return Units(model.getvalue())

    def __len__(self) -> int:
        return int(self._processor.vocab_size())

    def _split(self, word: str) -> list[int]:
        units = self._processor.encode(word) or [UNKNOWN_UNIT]
        if len(units) > UNITS_PER_WORD:
            units = units[: UNITS_PER_WORD - 1] + units[-1:]  # the ending says most about syntax
        return units + [PADDING] * (UNITS_PER_WORD - len(units))

    def encode(self, words: Sequence[str]) -> Tensor:
        """(word, unit), for words in their normal form."""
        units = np.array([self._of_word(word) for word in words], np.int64)
        return torch.from_numpy(units.reshape(-1, UNITS_PER_WORD))


class WordEmbedding(nn.Module):
    """The sum of a word's units: (..., unit) to (..., width)."""

    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        self.bag = nn.EmbeddingBag(units, width, mode="sum", padding_idx=PADDING)
        nn.init.normal_(self.bag.weight, std=0.3)

    def forward(self, units: Tensor) -> Tensor:
        return self.bag(units.reshape(-1, UNITS_PER_WORD)).view(*units.shape[:-1], -1)
