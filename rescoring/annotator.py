"""From words, their times and the audio to sentences with their annotations."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rescoring.errors import InputError
from rescoring.fsa import Engine, Pruning
from rescoring.hearing import matching_voice
from rescoring.lattice import Floats, Hypothesis
from rescoring.model import Model
from rescoring.prosody.boundaries import FeatureSet
from rescoring.prosody.speaker import Voice
from rescoring.streams import streams_of
from rescoring.tasks.act_alternatives import sentence_alternatives
from rescoring.tasks.end_odds import end_odds
from rescoring.tasks.events import SYSTEMS, Question, Sources, decide
from rescoring.tasks.sentences import allowed_events, bare, edited_spans
from rescoring.transcript import Sentence, Transcript


@dataclass(frozen=True)
class AnnotateOptions:
    keep_sentences: bool = False  # the input's segments are the sentences
    system: str = "best"  # which knowledge sources decide; see `SYSTEMS`
    details: bool = False  # fill `Word.details` with features and each source's posteriors

    def __post_init__(self) -> None:
        if self.system not in SYSTEMS:
            raise InputError(
                f'there is no system "{self.system}"; choose from {", ".join(SYSTEMS)}'
            )


class Heard(NamedTuple):
    transcript: Transcript
    frames: Tensor | None
    # If its words were chosen from lattices: each one's speaker and hypotheses, in order of time.
    utterances: Sequence[tuple[str | None, Sequence[Hypothesis]]] = ()


@dataclass(frozen=True)
class Annotator:
    model: Model
    options: AnnotateOptions
    engine: Engine
    pruning: Pruning

    def annotate(self, batch: Sequence[Heard]) -> list[Transcript]:
        asked = [self._questions(heard) for heard in batch]
        questions = [question for pairs in asked for question, _ in pairs]
        answers = iter(self._sources(questions, self.options.system))
        done = []
        for heard, pairs in zip(batch, asked, strict=True):
            placed: list[tuple[int, Sentence]] = []
            for question, voice in pairs:
                own = self._sentences(question, next(answers), voice)
                firsts = np.cumsum([0] + [len(sentence.words) for sentence in own[:-1]])
                placed += zip(question.stream.segment[firsts].tolist(), own, strict=True)
            sentences = [sentence for _, sentence in sorted(placed, key=lambda pair: pair[0])]
            if all(sentence.start is not None for sentence in sentences):
                sentences.sort(key=lambda sentence: sentence.start or 0.0)
            done.append(replace(heard.transcript, sentences=self._with_acts(sentences, heard)))
        return done

    def _questions(self, heard: Heard) -> list[tuple[Question, Voice | None]]:
        transcript, frames, utterances = heard
        whole_segments = self.options.keep_sentences or bool(utterances)
        plain = [replace(s, words=tuple(map(bare, s.words))) for s in transcript.sentences]
        streams, questions = (
            streams_of(replace(transcript, sentences=tuple(plain)), whole_segments),
            [],
        )
        for stream in streams:
            where = f"{transcript.origin}: {transcript.recording}"
            voice = matching_voice(
                frames, stream.start, stream.end, stream.channel, len(streams) == 1, where
            )
            allowed = allowed_events(stream, self.model.events, self.options.keep_sentences)
            questions.append(
                (Question(stream, self.model.features.of_stream(stream, voice), allowed), voice)
            )
        return questions

    def _sources(self, questions: Sequence[Question], system: str) -> list[Sources]:
        model = self.model.event_model
        weight = model.decodings[system].prosody_in_hmm
        return model.sources(questions, SYSTEMS[system], weight, self.engine, self.pruning)

    def _sentences(
        self, question: Question, sources: Sources, voice: Voice | None
    ) -> list[Sentence]:
        events, decoding = self.model.events, self.model.event_model.decodings[self.options.system]
        posteriors = sources.posteriors(decoding, question.allowed)
        ends = np.array([event.ends_sentence for event in events])
        pause = self.model.features.pause_seconds(question.features)
        posteriors[:, ends] *= end_odds(question.stream, pause, self.model.clip_bias)[:, None]
        posteriors /= posteriors.sum(1, keepdims=True)
        chosen = [events[k] for k in decide(posteriors, events, decoding.mark_threshold).tolist()]
        if sources.edited is None:
            edited = edited_spans(question.stream.forms, [event.token for event in chosen])
        else:
            edited = sources.edited > decoding.edited_threshold
        boundary = posteriors @ ends
        details = self._details(question, posteriors, voice) if self.options.details else None
        return self.model.typography.sentences(question.stream, chosen, boundary, edited, details)

    def _details(
        self, question: Question, combined: Floats, voice: Voice | None
    ) -> list[dict[str, float]]:
        """Every feature that the input allows, whether or not the model reads it."""
        every = FeatureSet(phone_norms=self.model.features.phone_norms)
        names, columns = (
            list(every.names),
            [every.of_stream(question.stream, voice).cpu().double().numpy()],
        )
        posteriors = {
            name: self._sources([question], name)[0].posteriors(
                self.model.event_model.decodings[name], question.allowed
            )
            for name in ("lm", "prosody")
        }
        for name, table in (posteriors | {"combined": combined}).items():
            names += [
                f"{name}_p_boundary",
                *(f"{name}_p_{event.name}" for event in self.model.events),
            ]
            columns += [table @ [[event.ends_sentence] for event in self.model.events], table]
        return [dict(zip(names, row, strict=True)) for row in np.hstack(columns).round(4).tolist()]

    def _with_acts(self, sentences: list[Sentence], heard: Heard) -> tuple[Sentence, ...]:
        if self.model.acts is None:
            return tuple(sentences)
        system = SYSTEMS[self.options.system]
        used = {"lm": system.lm, "prosody": system.classifier, "tagger": system.tagger}
        owners: dict[str | None, deque[int]] = defaultdict(deque)
        for number, sentence in enumerate(sentences):
            owners[sentence.speaker] += [number] * len(sentence.words)
        utterances = [
            (
                [owners[speaker].popleft() for _ in hypotheses[0].words],
                [([word.word for word in h.words], h.score) for h in hypotheses],
            )
            for speaker, hypotheses in heard.utterances
        ]
        acts = self.model.acts.tag(
            sentences,
            self.engine,
            alternatives=sentence_alternatives(len(sentences), utterances) if utterances else None,
            frames=heard.frames,
            sources=tuple(name for name in used if used[name]),
        )
        return tuple(replace(s, act=act) for s, act in zip(sentences, acts, strict=True))
