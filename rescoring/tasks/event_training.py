"""Fitting the classifiers of the event model on train, and its decoding on dev."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from rescoring.classifiers.networks import ProsodicClassifier, Tagger, hide_groups, recurrences
from rescoring.classifiers.training import Schedule, fit
from rescoring.classifiers.tree import Sample, Tree, train_tree
from rescoring.classifiers.units import Units
from rescoring.counts import Matches
from rescoring.fsa import Pruning, embedded
from rescoring.lattice import Floats
from rescoring.prosody.boundaries import GROUPS, FeatureSet
from rescoring.prosody.speaker import voice_of
from rescoring.prosody.styles import STYLES, restyled, with_noise
from rescoring.tasks.event_set import Event, Example
from rescoring.tasks.events import SYSTEMS, Decoding, EventModel, Question, Sources, decide

# How often training draws each view of an example: as given, three other timing styles, with noise.
_VIEW_SHARES = np.array([0.55, 0.13, 0.13, 0.07, 0.12])
_BATCH_WORDS = 1536
_LEAST_EPOCH_WORDS = 50_000  # a smaller corpus is repeated, or it would give too few updates
_MISHEARD_SHARE = 0.02
_THRESHOLDS = np.arange(0.5, 0.19, -0.025).round(3).tolist()


@dataclass(frozen=True, eq=False)
class Item:
    example: Example
    labels: Tensor  # (word,)
    views: Sequence[Tensor]  # (word, feature) each, the first as given; none for a written text

    def view(self, random: np.random.Generator) -> int:
        shares = _VIEW_SHARES[: len(self.views)]
        return int(np.searchsorted(shares.cumsum(), random.random() * shares.sum()))


def item_of(
    example: Example,
    events: Sequence[Event],
    features: FeatureSet,
    frames: Tensor | None = None,
    random: np.random.Generator | None = None,
) -> Item:
    """With `random`, it also gets the views that stand for other recognizers and rooms."""
    views = []
    if (given := example.stream) is not None:
        conditions = [(given, frames)]
        if random is not None:
            conditions = [(restyled(given, style, random), frames) for style in STYLES]
            if frames is not None:
                conditions.append(
                    (conditions[random.integers(-3, 4).clip(0)][0], with_noise(frames, random))
                )
        for stream, heard in conditions:
            voice = (
                None if heard is None else voice_of(heard, stream.start, stream.end, stream.channel)
            )
            views.append(features.of_stream(stream, voice).cpu())
    return Item(example, torch.from_numpy(example.labels(events)), views)


def _timed(items: Sequence[Item], view: int = 0) -> tuple[Tensor, Tensor]:
    """The features and labels of all boundaries that have times."""
    spoken = [item for item in items if item.views]
    features = torch.cat([item.views[view if view < len(item.views) else 0] for item in spoken])
    known = features[:, 0].isfinite()
    return features[known], torch.cat([item.labels for item in spoken])[known]


def _inside(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Without each stream's last boundary, which says where a clip was cut."""
    inside = features[:, GROUPS["timing"].index("no_next_word_flag")] == 0
    return features[inside], labels[inside]


def train_network(
    network: ProsodicClassifier, train: Sequence[Item], dev: Sequence[Item], groups: Sequence[str],
    checkpoint: Path,
) -> None:  # fmt: skip
    device, events = network.log_prior.device, len(network.log_prior)
    views = torch.stack([_timed(train, view)[0] for view in range(len(_VIEW_SHARES))])
    labels = _timed(train)[1]
    dev_features, dev_labels = (part.to(device) for part in _inside(*_timed(dev)))
    network.input.adapt(views[0])
    counts = torch.bincount(_inside(views[0], labels)[1], minlength=events) + 1.0
    network.log_prior = (counts / counts.sum()).log().to(device)
    draws = int(np.clip(2 * len(labels), 32_000, 500_000))

    def batches(random: np.random.Generator) -> list[np.ndarray]:
        view = random.choice(len(views), draws, p=_VIEW_SHARES)
        return np.array_split(
            np.stack([view, random.integers(len(labels), size=draws)]), draws // 512, 1
        )

    def loss(batch: np.ndarray) -> Tensor:
        features = hide_groups(views[batch[0], batch[1]], groups)
        return cross_entropy(network(features.to(device)), labels[batch[1]].to(device))

    def dev_loss() -> float:
        return float(cross_entropy(network(dev_features), dev_labels))

    fit(network, batches, loss, dev_loss, Schedule(8, weight_decay=0.05), checkpoint)
    with torch.no_grad():
        logits = network(dev_features)
    calibrated = minimize_scalar(
        lambda t: float(cross_entropy(logits / t, dev_labels)), bounds=(0.5, 3)
    )
    network.temperature *= calibrated.x


def train_decision_tree(
    train: Sequence[Item], dev: Sequence[Item], features: FeatureSet, events: int
) -> Tree:
    def sample(items: Sequence[Item]) -> Sample:
        rows, labels = _inside(*_timed(items))
        return rows.numpy(), labels.numpy()

    # A user's input seldom has phones, and the tree has no way to do without a feature.
    columns = [column for column, name in enumerate(features.names) if name not in GROUPS["phones"]]
    return train_tree(sample(train), sample(dev), columns, events)


Piece = tuple[Item, slice, int]  # and the view


def train_tagger(
    tagger: Tagger, units: Units, train: Sequence[Item], dev: Sequence[Item], features: FeatureSet,
    epochs: int, checkpoint: Path,
) -> None:  # fmt: skip
    """An epoch takes all speech, and so much written text that it is read 1.25 times in all."""
    device = tagger.input.mean.device
    tagger.input.adapt(_timed(train)[0])
    inputs = {
        i: (units.encode(i.example.forms), recurrences(i.example.forms)) for i in (*train, *dev)
    }

    def pieces(items: Sequence[Item], random: np.random.Generator, most: int) -> Iterator[Piece]:
        for item in items:
            sizes = iter(lambda: int(random.integers(most // 6, most)), None)
            yield from (
                (item, piece, item.view(random)) for piece in item.example.pieces(sizes, 2 * most)
            )

    def batched(drawn: list[Piece], random: np.random.Generator) -> list[list[Piece]]:
        by_length = defaultdict(list)
        for index in random.permutation(len(drawn)):
            by_length[drawn[index][1].stop - drawn[index][1].start].append(drawn[index])
        found = [
            same[first : first + _BATCH_WORDS // length]
            for length, same in by_length.items()
            for first in range(0, len(same), _BATCH_WORDS // length)
        ]
        return [found[index] for index in random.permutation(len(found))]

    speech = [item for item in train if item.views]
    repeats = int(np.clip(_LEAST_EPOCH_WORDS / sum(len(item.labels) for item in speech), 1, 30))
    fixed = np.random.default_rng(0)
    written = list(pieces([item for item in train if not item.views], fixed, 48))
    dev_batches = batched(list(pieces(dev, fixed, 200)), fixed)

    def batches(random: np.random.Generator) -> list[list[Piece]]:
        spoken = pieces(speech * repeats, random, 96)
        share = random.permutation(len(written))[: -(-5 * len(written) // (4 * epochs))]
        return batched([*spoken, *(written[index] for index in share)], random)

    def loss(batch: list[Piece]) -> Tensor:
        words, recurring = (
            torch.stack([inputs[i][k][piece] for i, piece, _ in batch]) for k in (0, 1)
        )
        labels = torch.stack([item.labels[piece] for item, piece, _ in batch]).to(device)
        heard = torch.full((*labels.shape, len(features.names)), torch.nan)
        edited = torch.full(labels.shape, torch.nan)
        for row, (item, piece, view) in enumerate(batch):
            if item.views:
                heard[row] = item.views[view][piece]
            if item.example.edited is not None:
                edited[row] = torch.from_numpy(item.example.edited[piece])
        if tagger.training:
            heard = hide_groups(heard, features.groups, hide_all=0.08)
            other = words.flatten(0, 1)[torch.randint(labels.numel(), labels.shape)]
            words = torch.where(torch.rand(*labels.shape, 1) < _MISHEARD_SHARE, other, words)
        logits = tagger(words.to(device), recurring.to(device), heard.to(device))
        edited = edited.to(device)
        known = edited.isfinite()
        total = cross_entropy(logits[..., :-1].flatten(0, 1), labels.flatten(), reduction="sum")
        total += binary_cross_entropy_with_logits(
            logits[..., -1][known], edited[known], reduction="sum"
        )
        return total / _BATCH_WORDS

    def dev_loss() -> float:
        words = sum(len(item.labels) for item in dev)
        return sum(float(loss(batch)) for batch in dev_batches) * _BATCH_WORDS / words

    fit(tagger, batches, loss, dev_loss, Schedule(epochs, 4e-3), checkpoint)


def _f1(wanted: np.ndarray, given: np.ndarray) -> float:
    """Over labels of which 0 is none."""
    hits = int(((wanted == given) & (wanted != 0)).sum())
    counts = Matches(hits, int((given != 0).sum()) - hits, int((wanted != 0).sum()) - hits)
    return float(np.nan_to_num(counts.f1))


def _calibrated(log_scores: Floats, labels: np.ndarray, start: Floats) -> tuple[float, Floats]:
    """The mix and biases of least cross-entropy, held a little towards `start`; and that loss."""
    wanted = np.eye(log_scores.shape[1])[labels]

    def loss(values: Floats) -> tuple[float, Floats]:
        log_posteriors = log_softmax(log_scores @ values[:3] + values[3:], 1)
        error, away = np.exp(log_posteriors) - wanted, values - start
        gradient = np.append(np.tensordot(error, log_scores, 2), error.sum(0))
        return -(wanted * log_posteriors).sum() + 5 * away @ away, gradient + 10 * away

    bounds = [(0, None if weight else 0) for weight in start[:3]] + [(None, None)] * (
        len(start) - 3
    )
    best = minimize(loss, start, jac=True, bounds=bounds)
    return best.fun, best.x.round(4)


def tune_decodings(model: EventModel, dev: Sequence[Item], pruning: Pruning) -> dict[str, Decoding]:
    """Weights by cross-entropy and thresholds by F1, on the boundaries inside the dev streams."""
    count = len(model.events)
    questions = [
        Question(item.example.stream, item.views[0], np.ones((len(item.labels), count), bool))
        for item in dev
        if item.example.stream is not None
    ]
    labels = np.concatenate([item.labels[:-1].numpy() for item in dev])
    marks = np.unique([event.mark for event in model.events], return_inverse=True)[1]
    decodings: dict[str, Decoding] = {}
    for name, system in SYSTEMS.items():
        mix = [0.3, 0.1, 0.7] if system.tagger else [system.lm, not system.lm, 0]
        start = np.append(mix, (not system.lm) * model.network.log_prior.cpu().numpy())
        weights = [0.6, 0.8, 1.0] if system.lm and system.classifier else [0.0]
        trials = []
        for weight in [decodings["lm+prosody"].prosody_in_hmm] if system.tagger else weights:
            found = model.sources(questions, system, weight, embedded, pruning)
            log_scores = np.concatenate([sources.log_scores[:-1] for sources in found])
            trials.append((*_calibrated(log_scores, labels, start), weight, log_scores))
        _, values, weight, log_scores = min(trials, key=lambda trial: trial[0])
        decoding = Decoding(weight, values[:3].tolist(), values[3:].tolist())
        posteriors = Sources(log_scores, None).posteriors(decoding, np.ones(count, bool))
        f1 = [_f1(marks[labels], marks[decide(posteriors, model.events, t)]) for t in _THRESHOLDS]
        decoding = decoding._replace(mark_threshold=_THRESHOLDS[np.argmax(f1)])
        pairs = [
            (item.example.edited, sources.edited)
            for item, sources in zip(dev, found, strict=True)
            if item.example.edited is not None and sources.edited is not None
        ]
        if pairs:
            wanted, chances = (np.concatenate(column) for column in zip(*pairs, strict=True))
            f1 = [_f1(wanted, chances > threshold) for threshold in _THRESHOLDS]
            decoding = decoding._replace(edited_threshold=_THRESHOLDS[np.argmax(f1)])
        decodings[name] = decoding
    return decodings
