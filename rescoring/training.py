"""Training a model from Lhotse manifests."""

import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from rescoring import model as files
from rescoring.card import model_card
from rescoring.classifiers.networks import ProsodicClassifier, Tagger
from rescoring.classifiers.training import save_weights
from rescoring.classifiers.units import Units
from rescoring.devices import checked_device
from rescoring.errors import InputError
from rescoring.files import replacing
from rescoring.hearing import Hearing
from rescoring.inputs import OnError, TranscriptInput, good, or_error, transcripts_from
from rescoring.lm import estimate, prune
from rescoring.model import Model, write_json
from rescoring.prosody import frames as frame_features
from rescoring.prosody.boundaries import AUDIO_GROUPS, GROUPS, FeatureSet
from rescoring.prosody.phones import phone_norms
from rescoring.streams import streams_of
from rescoring.tasks import event_training
from rescoring.tasks.durations import train_word_timing
from rescoring.tasks.end_odds import ClipBias
from rescoring.tasks.event_lm import event_lines, plain_lines
from rescoring.tasks.event_set import Event, Example, find_events
from rescoring.tasks.event_training import Item, item_of
from rescoring.tasks.events import PRUNING
from rescoring.tasks.sentences import find_capitals
from rescoring.transcript import Transcript

log = logging.getLogger(__name__)

_DEV_SHARE = 10  # without a dev set, every tenth recording is held out


@dataclass(frozen=True)
class TrainOptions:
    order: int = 4
    max_ngrams: int = 2_000_000  # in each of the two n-grams
    min_count: int = 1  # a rarer word is unknown to them
    units: int = 4000
    embedding: int = 64
    width: int = 128  # of each direction of the tagger
    epochs: int = 8
    dropout: float = 0.1
    description: str = ""  # opens the model card

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int) and value < 1:
                raise InputError(f"{name} must be 1 or more, not {value}")


@dataclass(frozen=True)
class _Corpus:
    transcripts: list[Transcript]
    examples: list[list[Example]]  # of each transcript

    @staticmethod
    def of(transcripts: list[Transcript], disfluencies: bool, name: str) -> "_Corpus":
        kept = [t for t in transcripts if any(word.punctuation for word in t.words)]
        if not kept:
            raise InputError(
                f"{name}: no supervision's text has punctuation, so there is nothing to learn"
            )
        if len(kept) < len(transcripts):
            log.warning(
                "%s: left out %d recordings without punctuation", name, len(transcripts) - len(kept)
            )
        examples = [
            [Example.of_stream(s, disfluencies) for s in streams_of(t) if s.forms] for t in kept
        ]
        if not any(e.stream and np.isfinite(e.stream.start).sum() > 1 for e in chain(*examples)):
            raise InputError(
                f'{name}: no supervision has a "word" alignment; prosody needs word times'
            )
        return _Corpus(kept, examples)

    def items(
        self,
        events: Sequence[Event],
        features: FeatureSet,
        hearing: Hearing,
        seed: int | None = None,
    ) -> list[Item]:
        random, items = None if seed is None else np.random.default_rng(seed), []
        for transcript, examples in zip(self.transcripts, self.examples, strict=True):
            frames = hearing.frames(transcript)
            items += [item_of(example, events, features, frames, random) for example in examples]
        return items


def _feature_set(corpus: _Corpus, hearing: Hearing) -> FeatureSet:
    """The groups that the data can teach."""
    norms = phone_norms(word for transcript in corpus.transcripts for word in transcript.words)
    present = {"timing": True, "neighbours": True, "phones": bool(norms)}
    present["turns"] = any(len(examples) > 1 for examples in corpus.examples)
    present |= dict.fromkeys(AUDIO_GROUPS, any(map(hearing.source, corpus.transcripts)))
    return FeatureSet([group for group in GROUPS if present[group]], norms)


def _fingerprint(
    settings: object, texts: Iterable[str], transcripts: Iterable[Transcript], hearing: Hearing
) -> str:
    digest = hashlib.sha256(repr((files.FORMAT, frame_features.VERSION, settings)).encode())
    for text in texts:
        digest.update(text.encode() + b"\0")
    for transcript in transcripts:
        digest.update(repr((transcript.recording, transcript.sentences)).encode())
        digest.update(hearing.digest(transcript))
    return digest.hexdigest()[:16]


def _estimate(lines: Iterable[list[str]], options: TrainOptions, path: Path) -> None:
    if not path.exists():
        log.info("estimating %s", path.name)
        lm = estimate(lines, options.order, min_count=options.min_count)
        prune(lm, options.max_ngrams).save(path)


def _fillers(examples: Iterable[Example]) -> list[str]:
    marked, seen = Counter[str](), Counter[str]()
    for example in examples:
        seen.update(example.forms)
        words = example.stream.words if example.stream else []
        marked.update(
            f for f, w in zip(example.forms, words, strict=True) if w.disfluency == "filler"
        )
    return sorted(form for form, count in marked.items() if 2 * count > seen[form])


def check_free(folder: Path) -> None:
    if folder.exists() and not (
        folder.is_dir() and ((folder / files.EVENT_LM).exists() or not any(folder.iterdir()))
    ):
        raise InputError(f"{folder}: it exists and is not a model; name a new folder")


def publish(made: Path, folder: Path) -> None:
    """Copy a model. Its config comes last, so that an unfinished copy is not a model."""
    check_free(folder)
    (folder / files.CONFIG).unlink(missing_ok=True)
    parts = sorted(
        (p for p in made.rglob("*") if p.is_file()),
        key=lambda p: (p == made / files.CONFIG, p.name != files.EVENT_LM),
    )
    for part in parts:
        with replacing(folder / part.relative_to(made)) as partial:
            shutil.copyfile(part, partial)


def train(
    manifests: TranscriptInput,
    output: str | Path,
    *,
    dev: TranscriptInput | None = None,
    texts: Iterable[str] = (),
    audio: str | Path | None = None,
    options: TrainOptions | None = None,
    work: str | Path | None = None,
    device: str = "cpu",
    on_error: OnError = None,
) -> Model:
    """Fit on `manifests` and on the punctuated `texts`, tune on `dev`, and save to `output`.

    An interrupted run resumes from `work`, if its data and options were the same. The default, a
    hidden folder beside `output`, is removed at the end.
    """
    output, options, texts = Path(output).resolve(), options or TrainOptions(), list(texts)
    check_free(output)
    hearing = Hearing(audio, checked_device(device))

    def usable(inputs: TranscriptInput) -> list[Transcript]:
        return list(good(map(or_error(hearing.checked), transcripts_from(inputs)), on_error))

    transcripts = usable(manifests)
    name = transcripts[0].origin.partition(":")[0] if transcripts else "the training set"
    if dev is not None:
        held_out = usable(dev)
    elif len(transcripts) > 1:
        held_out = transcripts[::_DEV_SHARE]
        del transcripts[::_DEV_SHARE]
    else:
        raise InputError(
            f"{name}: one recording cannot be both trained and tuned on; give a dev set"
        )
    disfluencies = any(word.disfluency for t in transcripts for word in t.words)
    corpus = _Corpus.of(transcripts, disfluencies, name)
    dev_corpus = _Corpus.of(held_out, disfluencies, "the dev set")
    root = Path(work) if work else output.with_name(f".{output.name}.training")
    settings = (asdict(options) | {"description": ""}, len(transcripts))
    stage = root / _fingerprint(settings, texts, transcripts + held_out, hearing)
    _train(corpus, dev_corpus, texts, disfluencies, hearing, options, stage)
    model = Model(stage / "model")
    with replacing(model.folder / files.CARD) as partial:
        partial.write_text(model_card(model, options.description), encoding="utf-8")
    publish(model.folder, output)
    if not work:
        shutil.rmtree(root)
    return Model(output, device)


def _train(
    corpus: _Corpus, dev: _Corpus, texts: list[str], disfluencies: bool, hearing: Hearing,
    options: TrainOptions, stage: Path,
) -> None:  # fmt: skip
    """Write the model to `stage / "model"`. Each part that is already there is kept."""
    folder, device = stage / "model", hearing.device
    if (folder / files.CARD).exists():
        return
    spoken = list(chain(*corpus.examples))
    written = [example for text in texts if (example := Example.of_text(text)).forms]
    events, features = find_events(spoken + written), _feature_set(corpus, hearing)
    if not any(event.ends_sentence for event in events):
        raise InputError(
            "the training text has too few sentence ends, such as `.` or `?`, to learn them"
        )
    _estimate(event_lines(spoken + written, events), options, folder / files.EVENT_LM)
    _estimate(plain_lines(spoken + written), options, folder / files.PLAIN_LM)
    capitals = find_capitals(chain(texts, (transcript.text for transcript in corpus.transcripts)))
    timing = train_word_timing([example.stream for example in spoken if example.stream])
    write_json(folder / files.WORDS, {"capitals": capitals, "timing": vars(timing)})

    log.info("computing features: %s", ", ".join(features.groups))
    items, dev_items = (
        corpus.items(events, features, hearing, 0),
        dev.items(events, features, hearing),
    )
    if not (folder / files.TREE).exists():
        tree = event_training.train_decision_tree(items, dev_items, features, len(events))
        write_json(folder / files.TREE, vars(tree))
    torch.manual_seed(0)
    network = ProsodicClassifier(features.groups, len(events)).to(device)
    event_training.train_network(network, items, dev_items, features.groups, stage / files.NETWORK)
    save_weights(network, folder / files.NETWORK)

    units = Units.train(chain.from_iterable(e.forms for e in spoken + written), options.units)
    (folder / files.UNITS).write_bytes(units.model)
    sizes = {"embedding": options.embedding, "width": options.width}
    torch.manual_seed(0)
    tagger = Tagger(features.groups, len(events), len(units), dropout=options.dropout, **sizes).to(
        device
    )
    items += [item_of(example, events, features) for example in written]
    event_training.train_tagger(
        tagger, units, items, dev_items, features, options.epochs, stage / files.TAGGER
    )
    save_weights(tagger, folder / files.TAGGER)

    has_acts = all(
        any(s.act for t in part.transcripts for s in t.sentences) for part in (corpus, dev)
    )
    config = {
        "format": files.FORMAT,
        "events": events,
        "features": {"groups": features.groups, "phone_norms": features.phone_norms},
        "tagger": sizes,
        "disfluencies": disfluencies,
        "fillers": _fillers(spoken),
        "acts": has_acts,
        "clip_bias": ClipBias.of(spoken)._asdict(),
        "trained_on": {
            "recordings": len(corpus.transcripts),
            "spoken_words": sum(len(example.forms) for example in spoken),
            "written_words": sum(len(example.forms) for example in written),
        },
        "decodings": {},
        "weights": {},
    }
    write_json(folder / files.CONFIG, config)
    log.info("tuning on dev")
    # The stored parts are rounded, so those are the ones to tune.
    decodings = event_training.tune_decodings(Model(folder, device).event_model, dev_items, PRUNING)
    config["decodings"] = {name: decoding._asdict() for name, decoding in decodings.items()}
    write_json(folder / files.CONFIG, config)
    if has_acts:
        from rescoring.tasks.act_training import train_acts

        frames = hearing.frames if features.uses_audio else None
        acts = train_acts(
            corpus.transcripts,
            dev.transcripts,
            frames=frames,
            checkpoint=stage.parent / "checkpoints",
            device=device,
        )
        acts.save(folder / files.ACTS)
