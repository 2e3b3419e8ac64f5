import json
import logging
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

from rescoring.errors import InputError
from rescoring.prosody.frames import F0
from rescoring.prosody.utterances import read_talk
from rescoring.tasks.act_training import train_acts
from rescoring.tasks.acts import BEST, PUBLISHED, SYSTEMS, ActModel
from rescoring.transcript import Sentence, Transcript, Word

# Only the context tells an answer from a backchannel, and only pitch a check from a statement.
EXCHANGES = [
    (("question", "do you like the {}"), ("answer", "yeah")),
    (("statement", "we sold a {}"), ("backchannel", "yeah")),
    (("statement", "it is a {}"), ("thanks", "thank you")),
    (("check", "it is a {}"), ("thanks", "thank you")),
]


def dialog(seed, exchanges=EXCHANGES):
    rng, now, sentences = random.Random(seed), 0.0, []
    for _ in range(20):
        for speaker, (act, text) in zip(rng.sample("AB", 2), rng.choice(exchanges), strict=True):
            spellings = text.format(rng.choice(["boat", "piano", "garden"])).split()
            words = [Word(w, now + n / 4, now + (n + 1) / 4) for n, w in enumerate(spellings)]
            sentences.append(Sentence(tuple(words), speaker, act))
            now = words[-1].end + rng.randint(1, 5) / 10
    return Transcript(str(seed), tuple(sentences))


def pitch(transcript):
    frames = np.full((1, int(transcript.sentences[-1].end * 100), 4), 120, np.float32)
    for sentence in transcript.sentences:
        if sentence.act == "check":
            end = round(sentence.end * 100)
            frames[0, end - 25 : end, F0] = np.linspace(120, 200, 25)
    return frames


def acts(transcript):
    return [sentence.act for sentence in transcript.sentences]


def with_words(sentences, change):
    return [replace(s, words=tuple(map(change, s.words))) for s in sentences]


TEST = dialog(99, EXCHANGES[:2])


@pytest.fixture(scope="session")
def model():
    return train_acts([*map(dialog, range(20))], [dialog(50), dialog(51)], frames=pitch, epochs=6)


@pytest.mark.parametrize("sources", [("lm",), PUBLISHED, ("tagger",), BEST])
def test_context_tells_an_answer_from_a_backchannel(model, engine, sources):
    assert model.tag(TEST.sentences, engine, sources=sources) == acts(TEST)


def test_without_a_grammar_the_same_words_get_the_same_act(model, engine):
    tags = model.tag(TEST.sentences, engine, sources=["lm"], grammar_order=0)
    assert len(set(tags[1::2])) == 1


@pytest.mark.parametrize("sources", [PUBLISHED, BEST])
def test_a_final_rise_tells_a_check_from_a_statement(model, engine, sources):
    test = dialog(98)
    assert model.tag(test.sentences, engine, frames=pitch(test), sources=sources) == acts(test)
    assert model.tag(test.sentences, engine, sources=sources) != acts(test)


def test_labels_marks_case_speaker_names_and_the_clock_change_nothing(model, engine):
    def disguised(word):
        return Word(f"{word.word.upper()}?", word.start + 7777.7, word.end + 7777.7, "no.", ".")

    other = with_words(TEST.sentences, disguised)
    other = [replace(s, act="thanks", speaker={"A": "z", "B": None}[s.speaker]) for s in other]
    np.testing.assert_array_equal(
        model.posteriors(other, engine), model.posteriors(TEST.sentences, engine)
    )


def test_untimed_words_and_a_third_speaker_are_tagged(model, engine):
    untimed = with_words(TEST.sentences, lambda word: Word(word.word))
    assert model.tag(untimed, engine) == acts(TEST)
    three = [replace(s, speaker="C") if n % 4 == 1 else s for n, s in enumerate(TEST.sentences)]
    assert model.tag(three, engine) == acts(TEST)


@pytest.mark.parametrize("sources", SYSTEMS)
def test_monologues_and_empty_input_get_proper_posteriors(model, engine, sources):
    monologue = [replace(sentence, speaker=None) for sentence in TEST.sentences]
    for sentences in ([], [Sentence(())], TEST.sentences[:1], monologue):
        posteriors = model.posteriors(sentences, engine, sources=sources, frames=pitch(TEST))
        assert posteriors.shape == (len(sentences), 6)
        np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-4)


def test_a_sentence_without_words_is_tagged_from_its_context(model, engine):
    emptied = [replace(s, words=()) if n == 5 else s for n, s in enumerate(TEST.sentences)]
    assert model.tag(emptied, engine) == acts(TEST)


def test_a_long_recording_is_encoded_in_chunks_with_the_same_result(model, engine):
    untimed = with_words(TEST.sentences, lambda word: Word(word.word))
    assert model.tag(untimed * 100, engine) == acts(TEST) * 100


def test_the_act_lms_are_summed_over_the_alternatives(model):
    hypotheses = {("thank", "you"): 0.25, ("yeah",): 0.75}
    expected = [
        sum(
            posterior * np.exp(lm.log_probs(words).sum() - model.general_lm.log_probs(words).sum())
            for words, posterior in hypotheses.items()
        )
        for lm in model.act_lms
    ]
    given = [[(words, np.log(posterior) - 500) for words, posterior in hypotheses.items()]]
    scores = model.evidence(read_talk(TEST.sentences[:1]), ["lm"], given).scores["lm"]
    np.testing.assert_allclose(np.exp(scores[0]), expected, rtol=1e-6)


def test_alternatives_stand_for_the_words_where_there_are_any(model, engine):
    misheard = [
        *with_words(TEST.sentences[:-1], lambda w: w._replace(word="a")),
        TEST.sentences[-1],
    ]
    given = [[(s.text.upper().split(), 0.0), (["boat"], -40.0)] for s in TEST.sentences[:-1]]
    np.testing.assert_allclose(
        model.posteriors(misheard, engine, alternatives=[*given, []]),
        model.posteriors(TEST.sentences, engine),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": ["pitch"]}, "no act system pitch/2"),
        ({"grammar_order": 4}, "from 0 to 3"),
        ({"alternatives": []}, "1 sentences but 0 lists"),
        ({"alternatives": [[(["a"], float("nan"))]]}, "sentence 1 have no finite"),
    ],
)
def test_impossible_options_are_refused(model, engine, options, message):
    with pytest.raises(InputError, match=message):
        model.tag(TEST.sentences[:1], engine, **options)


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("acts")
    model.save(folder)
    return folder


def test_a_saved_model_gives_the_same_posteriors(model, saved, engine):
    test, loaded = dialog(98), ActModel.load(saved)
    assert loaded.tags == ("answer", "backchannel", "check", "question", "statement", "thanks")
    np.testing.assert_allclose(
        loaded.posteriors(test.sentences, engine),
        model.posteriors(test.sentences, engine),
        atol=0.03,
    )


@pytest.mark.parametrize(
    "name", ["config.json", "units.model", "tagger.safetensors", "lm/act3.safetensors.xz"]
)
def test_a_truncated_or_missing_file_is_reported(saved, tmp_path, name):
    folder = shutil.copytree(saved, tmp_path / "acts")
    (folder / name).write_bytes((saved / name).read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        ActModel.load(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=r"cannot be read|incomplete"):
        ActModel.load(folder)


@pytest.mark.parametrize("weights", [{}, {"lm": float("nan")}, {"lm": -1}])
def test_missing_or_impossible_weights_are_reported(saved, tmp_path, weights):
    folder = shutil.copytree(saved, tmp_path / "acts")
    config = json.loads((saved / "config.json").read_text())
    config["weights"]["lm/0"] = weights
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="damaged"):
        ActModel.load(folder)


def test_training_resumes_only_from_a_checkpoint_of_the_same_data(tmp_path, caplog):
    def epochs_run(seed):
        caplog.clear()
        with caplog.at_level(logging.INFO, "rescoring"):
            train_acts([dialog(seed)], [dialog(50)], epochs=1, checkpoint=tmp_path)
        return len(caplog.records)

    assert [epochs_run(seed) for seed in (1, 1, 2)] == [2, 0, 2]


def test_a_model_trained_without_audio_ignores_it(engine):
    partly = [replace(s, act=None) if n % 7 == 0 else s for n, s in enumerate(dialog(1).sentences)]
    deaf = train_acts([Transcript("1", tuple(partly))], [dialog(50)], epochs=1)
    np.testing.assert_array_equal(
        deaf.posteriors(TEST.sentences, engine, frames=pitch(TEST)),
        deaf.posteriors(TEST.sentences, engine),
    )


def test_training_needs_acts_in_both_sets():
    bare = Transcript("bare", tuple(replace(s, act=None) for s in TEST.sentences))
    with pytest.raises(InputError, match="no training sentence"):
        train_acts([bare], [TEST])
    with pytest.raises(InputError, match="no held-out sentence"):
        train_acts([TEST], [bare])
