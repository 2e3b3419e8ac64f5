"""Training a model of dialog acts, and tuning its weights on held-out recordings."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rescoring.classifiers.act_networks import ActProsody, ActTagger
from rescoring.classifiers.training import Schedule, fit
from rescoring.classifiers.units import Units
from rescoring.errors import InputError
from rescoring.fsa import choose_engine
from rescoring.lm import NgramLM, estimate, interpolate, mixture_weights, prune
from rescoring.prosody.utterances import FEATURES, Frames, Talk, read_talk, utterance_features
from rescoring.tasks.act_decoding import Evidence, Weights, act_posteriors, grammar_token, tune
from rescoring.tasks.act_noise import degraded, with_word_errors
from rescoring.tasks.acts import BEST, GRAMMAR_ORDERS, SYSTEMS, ActModel, system_name
from rescoring.transcript import Transcript

EPOCHS = 10

_RECIPE = 1  # raise it whenever the same data and settings would train other networks
_NO_ACT = -100  # what `cross_entropy` ignores
_UNITS = 3000
_MARKS = ",.?!"  # always among the units, so that a copy can be fine-tuned on punctuated text
_LM_ORDER, _LM_WORDS = 3, 3000  # rarer words tell the topic, not the act
_GENERAL_NGRAMS, _ACT_NGRAMS = 15_000, 100_000
_WINDOW, _WINDOWS_A_BATCH, _LEAST_BATCHES = 32, 10, 20
_PROSODY_EPOCHS = 4
_TUNING_SENTENCES = 12_000
_LEAST_POSTERIOR = 1e-4  # pruning leaves some acts none


class _Labelled(NamedTuple):
    talk: Talk
    acts: np.ndarray  # (sentence,)


class _Stream(NamedTuple):
    """Recordings one after another."""

    units: Tensor  # (word, unit)
    offsets: Tensor  # (sentence + 1,) into the words
    features: Tensor  # (sentence, feature)
    acts: Tensor  # (sentence,)


class _Batch(NamedTuple):
    stream: _Stream
    starts: Sequence[int]  # of windows
    size: int  # the sentences in each


def train_acts(
    train: Sequence[Transcript],
    dev: Sequence[Transcript],
    *,
    frames: Callable[[Transcript], Frames | None] | None = None,
    epochs: int = EPOCHS,
    checkpoint: Path | None = None,
    device: str = "cpu",
    start: ActModel | None = None,
) -> ActModel:
    """Sentences without an act serve as context only. `checkpoint` is a folder to resume from.

    With `start`, the tags are that model's, and a copy of its tagger is fine-tuned.
    """
    found = {s.act for transcript in train for s in transcript.sentences if s.act is not None}
    tags = tuple(sorted(found)) if start is None else start.tags
    fitting, held_out = (_labelled(part, tags, frames) for part in (train, dev))
    if not any(len(talk.words) for talk, _ in fitting):
        raise InputError("no training sentence has words and an act; give `act` in `custom`")
    if not held_out:
        raise InputError(
            "no held-out sentence has an act that the training set has; "
            "hold out some recordings with acts"
        )
    random = np.random.default_rng(0)
    drawn = _drawn(fitting, random)
    held_out += [_Labelled(with_word_errors(talk, random), acts) for talk, acts in held_out]
    counts = 1.0 + sum(np.bincount(acts[acts >= 0], minlength=len(tags)) for _, acts in fitting)

    torch.manual_seed(0)
    units = _train_units(fitting) if start is None else start.units
    prosody = ActProsody(len(FEATURES), len(tags))
    tagger = ActTagger(len(units), len(FEATURES), len(tags))
    features = torch.from_numpy(np.concatenate([utterance_features(talk) for talk, _ in drawn]))
    prosody.features.standardise_on(features)
    tagger.features.standardise_on(features)
    if start is not None:
        tagger = deepcopy(start.tagger).requires_grad_(True)
    data = _digest([*fitting, *held_out], units, start)
    for network, schedule in (
        (prosody, Schedule(min(epochs, _PROSODY_EPOCHS), 5e-3)),
        (tagger, Schedule(epochs, 3e-3 if start is None else 1.5e-3, 0.1)),
    ):
        name = hashlib.sha256(repr((_RECIPE, data, tags, schedule)).encode()).hexdigest()[:16]
        path = checkpoint and checkpoint / f"{type(network).__name__}-{name}.safetensors"
        _fit(network.to(device), units, fitting, held_out, schedule, path)

    model = ActModel(
        tags,
        np.log(counts / np.sum(counts)),
        *_train_lms(drawn, held_out, len(tags)),
        _train_grammars(fitting, len(tags)),
        prosody,
        units,
        tagger,
    )
    return replace(model, weights=_tuned_weights(model, held_out))


def _labelled(
    transcripts: Sequence[Transcript],
    tags: Sequence[str],
    frames: Callable[[Transcript], Frames | None] | None,
) -> list[_Labelled]:
    numbers: dict[str | None, int] = {tag: index for index, tag in enumerate(tags)}
    recordings = []
    for transcript in transcripts:
        acts = np.array([numbers.get(s.act, _NO_ACT) for s in transcript.sentences], np.int64)
        if (acts >= 0).any():
            talk = read_talk(transcript.sentences, frames(transcript) if frames else None)
            recordings.append(_Labelled(talk, acts))
    return recordings


def _drawn(recordings: Sequence[_Labelled], random: np.random.Generator) -> list[_Labelled]:
    return [_Labelled(degraded(talk, random), acts) for talk, acts in recordings]


def _digest(recordings: Sequence[_Labelled], units: Units, start: ActModel | None) -> str:
    digest = hashlib.sha256(units.model)
    for talk, acts in recordings:
        digest.update(" ".join(talk.words).encode())
        for array in (talk.speaker, talk.sentence, talk.start, talk.end, talk.acoustics, acts):
            digest.update(np.nan_to_num(array, nan=-1).tobytes())
    if start is not None:  # in half precision, so that a model and its saved copy agree
        for value in start.tagger.state_dict().values():
            digest.update(value.half().cpu().numpy().tobytes())
    return digest.hexdigest()


def _train_units(recordings: Sequence[_Labelled]) -> Units:
    words = [word for talk, _ in recordings for word in talk.words]
    return Units.train([*words, *_MARKS * (1 + len(words) // 200)], _UNITS)


def _stream(recordings: Sequence[_Labelled], units: Units | None, device: torch.device) -> _Stream:
    talks = [talk for talk, _ in recordings]
    words = [word for talk in talks for word in talk.words] if units else []
    arrays = (
        units.encode(words) if units else np.zeros(0),
        np.append(0, np.cumsum(np.concatenate([talk.lengths for talk in talks]))),
        np.concatenate([utterance_features(talk) for talk in talks]),
        np.concatenate([acts for _, acts in recordings]),
    )
    return _Stream(*(torch.as_tensor(array, device=device) for array in arrays))


def _fit(
    network: ActProsody | ActTagger,
    units: Units,
    fitting: Sequence[_Labelled],
    held_out: Sequence[_Labelled],
    schedule: Schedule,
    checkpoint: Path | None,
) -> None:
    stream_of = partial(
        _stream,
        units=units if isinstance(network, ActTagger) else None,
        device=network.features.mean.device,
    )

    def batches(random: np.random.Generator) -> list[_Batch]:
        shuffled = [fitting[n] for n in random.permutation(len(fitting))]
        stream = stream_of(_drawn(shuffled, random))
        size = min(_WINDOW, len(stream.acts))
        starts = np.minimum(np.arange(0, len(stream.acts), size), len(stream.acts) - size)
        count = min(len(starts), max(_LEAST_BATCHES, len(starts) // _WINDOWS_A_BATCH))
        parts = np.array_split(random.permutation(starts), count)
        return [_Batch(stream, part.tolist(), size) for part in parts]

    def loss(batch: _Batch) -> Tensor:
        stream, starts, size = batch
        features = torch.stack([stream.features[n : n + size] for n in starts])
        acts = torch.cat([stream.acts[n : n + size] for n in starts])
        if isinstance(network, ActTagger):
            offsets = [stream.offsets[n : n + size + 1] for n in starts]
            encoded = network.encode(
                torch.cat([stream.units[window[0] : window[-1]] for window in offsets]),
                torch.cat([window.diff() for window in offsets]),
            )
            logits = network(encoded.view(len(starts), size, -1), features)
        else:
            logits = network(features)
        return functional.cross_entropy(logits.flatten(0, 1), acts, reduction="sum") / len(acts)

    dev = [_Batch(stream_of([one]), [0], len(one.acts)) for one in held_out]

    def dev_loss() -> float:
        return float(np.average([float(loss(b)) for b in dev], weights=[b.size for b in dev]))

    fit(network, batches, loss, dev_loss, schedule, checkpoint)


def _strings_by_act(recordings: Sequence[_Labelled], size: int) -> list[list[list[str]]]:
    strings: list[list[list[str]]] = [[] for _ in range(size)]
    for talk, acts in recordings:
        for act, words in zip(acts, np.split(talk.words, np.cumsum(talk.lengths)), strict=False):
            if act >= 0:
                strings[act].append(words.tolist())
    return strings


def _train_lms(
    fitting: Sequence[_Labelled], held_out: Sequence[_Labelled], size: int
) -> tuple[NgramLM, list[NgramLM]]:
    """The general LM, and each act's own, mixed with it."""
    strings = _strings_by_act(fitting, size)
    seen = Counter(word for talk, _ in fitting for word in talk.words)
    vocabulary = [word for word, count in seen.most_common(_LM_WORDS) if count > 1]
    everything = (words for of_act in strings for words in of_act)
    general = prune(estimate(everything, _LM_ORDER, vocabulary), _GENERAL_NGRAMS)
    act_lms = []
    for own, dev in zip(strings, _strings_by_act(held_out, size), strict=True):
        models = [
            prune(estimate(own, _LM_ORDER, vocabulary), _ACT_NGRAMS) if own else general,
            general,
        ]
        # Few held-out sentences must not switch either model off.
        share = np.clip(mixture_weights(models, dev)[0], 0.3, 0.95) if dev else 0.5
        act_lms.append(interpolate(models, [share, 1 - share]))
    return general, act_lms


def _train_grammars(fitting: Sequence[_Labelled], size: int) -> dict[int, NgramLM]:
    dialogs = [
        [grammar_token(a, new) for a, new in zip(acts, talk.new_speaker, strict=True) if a >= 0]
        for talk, acts in fitting
    ]
    vocabulary = [grammar_token(act, new) for act in range(size) for new in (False, True)]
    return {order: estimate(dialogs, order, vocabulary) for order in GRAMMAR_ORDERS if order}


def _tuned_weights(model: ActModel, held_out: Sequence[_Labelled]) -> dict[str, Weights]:
    """For each system, the weights under which the held-out acts' posteriors are highest."""
    held_out = held_out[:: -(-sum(len(acts) for _, acts in held_out) // _TUNING_SENTENCES)]
    parts = [model.evidence(talk) for talk, _ in held_out]
    evidence = Evidence(
        [len(part.new_speaker) for part in parts],
        np.concatenate([part.new_speaker for part in parts]),
        {source: np.concatenate([part.scores[source] for part in parts]) for source in BEST},
    )
    acts, engine = np.concatenate([acts for _, acts in held_out]), choose_engine("embedded")
    known = np.flatnonzero(acts >= 0)

    def loss(order: int, weights: Weights) -> float:
        grammar = model.grammars.get(order)
        posteriors = act_posteriors(evidence, weights, grammar, model.log_prior, engine)
        return float(-np.log(posteriors[known, acts[known]] + _LEAST_POSTERIOR).mean())

    tuned: dict[str, Weights] = {}
    for sources in SYSTEMS:
        others = 0.0 if "tagger" in sources else 0.7
        start = {source: 1.0 if source == "tagger" else others for source in sources}
        for order in GRAMMAR_ORDERS:
            start = tuned[system_name(sources, order)] = tune(partial(loss, order), start)
            start = {"grammar": others} | start
    return tuned
