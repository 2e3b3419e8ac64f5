"""The figures on dialog acts, with given sentences: on true, recognized and punctuated words."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recipes.switchboard.calls import Supervision
from rescoring.counts import Errors, bootstrap_interval
from rescoring.errors import InputError
from rescoring.files import read_text
from rescoring.formats.records import json_records
from rescoring.fsa import Engine, choose_engine
from rescoring.inputs import good, transcripts_from
from rescoring.prosody.utterances import Frames
from rescoring.spelling import split_mark
from rescoring.tasks.act_alternatives import sentence_alternatives
from rescoring.tasks.act_training import train_acts
from rescoring.tasks.acts import PUBLISHED, ActModel, Alternatives
from rescoring.transcript import Seconds, Sentence, Transcript, Word

PUNCTUATED_EPOCHS = 4
# Stolcke and Shriberg's error on recognized words, with another split and recognizer (WER 41%).
PUBLISHED_ERROR = {
    "chance": 0.650,
    "lm": {"no_grammar": 0.572, "unigram": 0.382, "bigram": 0.357},
    "prosody": {"no_grammar": 0.611, "unigram": 0.517, "bigram": 0.503},
    "both": {"no_grammar": 0.435, "unigram": 0.376, "bigram": 0.350},
}

_ROWS = {"lm": ("lm",), "prosody": ("prosody",), "both": PUBLISHED}
_COLUMNS = {"no_grammar": 0, "unigram": 1, "bigram": 2, "trigram": 3}
_REACH: Seconds = 0.1  # a word further from every sentence of its side is the other side's echo
_LOG_RANK_WEIGHT = -0.7  # Watson scores only its best hypothesis; each further one counts half


class Call(NamedTuple):
    sentences: Sequence[Sentence]  # each with the reference's act
    alternatives: Sequence[Alternatives] | None = None
    frames: Frames | None = None


def evaluate_acts(
    manifests: Mapping[str, Path],
    model: ActModel,
    work: Path,
    *,
    frames: Callable[[Transcript], Frames | None] | None = None,
    device: str = "cpu",
    split: str = "test",
) -> dict[str, Any]:
    """Error rates on `split` and `acts_<split>`, as fractions with 95% intervals over calls.

    The model for punctuated words is trained from `work/checkpoints` into `work/acts_punctuated`.
    """
    engine = choose_engine("auto", device)
    true = {
        transcript.recording: Call(transcript.sentences, None, frames and frames(transcript))
        for transcript in _transcripts(manifests[split])
    }
    has_audio = any(call.frames is not None for call in true.values())
    results: dict[str, Any] = {
        "prosody": "timing, pitch and energy" if has_audio else "timing only: there was no audio",
        "published_error_on_another_split_and_recognizer": PUBLISHED_ERROR,
        "true_words": _table(list(true.values()), model, engine),
    }
    if f"{split}_recognized" in manifests:
        calls = [
            recognized(true[recording], supervisions)
            for recording, supervisions in _supervisions(manifests[f"{split}_recognized"]).items()
        ]
        one_best = [call._replace(alternatives=None) for call in calls]
        results["recognized_words"] = {
            "sentences_without_words": sum(not s.words for call in calls for s in call.sentences),
            "one_best": _table(one_best, model, engine),
            "summed": _table(calls, model, engine),
        }
    usual = manifests[f"acts_{split}"]
    if calls := [Call(transcript.sentences) for transcript in punctuated(usual)]:
        plain = [Call(transcript.sentences) for transcript in _transcripts(usual)]
        reader = train_punctuated(manifests, model, work, device)
        results[f"acts_{split}"] = {
            "chance": _chance(plain, model),
            "words_alone": _error(plain, model, engine),
            "with_punctuation": _error(calls, reader, engine),
        }
    return results


def train_punctuated(
    manifests: Mapping[str, Path], model: ActModel, work: Path, device: str = "cpu"
) -> ActModel:
    """A copy of `model` that reads the transcribers' marks, as later papers' models do."""
    reader = train_acts(
        punctuated(manifests["train"]),
        punctuated(manifests["acts_dev"]),
        epochs=PUNCTUATED_EPOCHS,
        checkpoint=work / "checkpoints",
        device=device,
        start=model,
    )
    reader.save(work / "acts_punctuated")
    return reader


def _table(calls: Sequence[Call], model: ActModel, engine: Engine) -> dict[str, Any]:
    table = {
        row: {
            column: _error(calls, model, engine, sources=sources, grammar_order=order)
            for column, order in _COLUMNS.items()
        }
        for row, sources in _ROWS.items()
    }
    return {"chance": _chance(calls, model), **table, "best": _error(calls, model, engine)}


def _error(calls: Sequence[Call], model: ActModel, engine: Engine, **system: Any) -> dict[str, Any]:
    tags = [
        model.tag(sentences, engine, alternatives=alternatives, frames=frames, **system)
        for sentences, alternatives, frames in calls
    ]
    return _summary(calls, tags)


def _chance(calls: Sequence[Call], model: ActModel) -> dict[str, Any]:
    """Every sentence gets the commonest act of the training set."""
    commonest = model.tags[model.log_prior.argmax()]
    return _summary(calls, [[commonest] * len(call.sentences) for call in calls])


def _summary(calls: Sequence[Call], tags: Sequence[Sequence[str]]) -> dict[str, Any]:
    counts = [
        Errors(sum(s.act != tag for s, tag in zip(call.sentences, own, strict=True)), len(own))
        for call, own in zip(calls, tags, strict=True)
    ]
    total, interval = sum(counts, Errors()), bootstrap_interval(counts, lambda count: count.rate)
    return {
        "error": total.rate if total.total else None,
        "interval": interval and list(interval),
        "sentences": total.total,
    }


def _transcripts(manifest: Path) -> Iterator[Transcript]:
    return good(transcripts_from(manifest))


def _supervisions(manifest: Path) -> dict[str, list[Supervision]]:
    """By call, in order of time, from a manifest of supervisions or of whole-call cuts."""
    calls = defaultdict(list)
    for _, record in json_records(read_text(manifest), str(manifest)):
        if isinstance(record, InputError):
            raise InputError(f"{manifest}: it is damaged; delete it and run the recipe again")
        for supervision in record.get("supervisions", [record]):
            calls[supervision["recording_id"]].append(supervision)
    return calls


def punctuated(manifest: Path) -> list[Transcript]:
    """The transcribers' words, without times, and with each mark as a word of its own.

    They come from `transcribed`, because the final mark of `text` may come from the act.
    """

    def sentence(supervision: Supervision) -> Sentence:
        custom = supervision["custom"]
        parts = (part for token in custom["transcribed"].split() for part in split_mark(token))
        return Sentence(
            tuple(map(Word, filter(None, parts))), supervision["speaker"], custom["act"]
        )

    return [
        Transcript(recording, tuple(map(sentence, supervisions)))
        for recording, supervisions in _supervisions(manifest).items()
    ]


def recognized(true: Call, results: Sequence[Supervision]) -> Call:
    """The true sentences, each with the words that were recognized on its side in its time."""
    spans: dict[str | None, list[tuple[Seconds, Seconds, int]]] = defaultdict(list)
    for index, sentence in enumerate(true.sentences):
        if sentence.start is not None and sentence.end is not None:
            spans[sentence.speaker].append((sentence.start, sentence.end, index))
    words: list[list[Word]] = [[] for _ in true.sentences]
    utterances = []
    for result in results:
        best = [Word(w, start, start + span) for w, start, span, *_ in result["alignment"]["word"]]
        owners = [
            _owner(spans[result["speaker"]], start + span / 2)
            for _, start, span, *_ in result["alignment"]["word"]
        ]
        for word, owner in zip(best, owners, strict=True):
            if owner is not None:
                words[owner].append(word)
        texts = [hypothesis["text"].split() for hypothesis in result["custom"]["alternatives"]]
        ranked = [[word.word for word in best], *texts[1:]]
        utterances.append((owners, [(text, n * _LOG_RANK_WEIGHT) for n, text in enumerate(ranked)]))
    sentences = [replace(s, words=tuple(own)) for s, own in zip(true.sentences, words, strict=True)]
    return Call(sentences, sentence_alternatives(len(sentences), utterances), true.frames)


def _owner(spans: Sequence[tuple[Seconds, Seconds, int]], moment: Seconds) -> int | None:
    later = bisect_right(spans, moment, key=lambda span: span[0])
    distance, index = min(
        ((max(a - moment, moment - b), n) for a, b, n in spans[max(later - 1, 0) : later + 1]),
        default=(np.inf, None),
    )
    return index if distance <= _REACH else None
