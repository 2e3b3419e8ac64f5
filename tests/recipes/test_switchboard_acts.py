import json
import math

import pytest

from recipes.switchboard.acts import Call, evaluate_acts, punctuated, recognized
from recipes.switchboard.corpus import prepare
from rescoring.formats.transcripts import read_transcripts
from rescoring.tasks.act_training import train_acts
from rescoring.transcript import Sentence, Word


def result(speaker, start, *texts):
    """One of the recognizer's results, whose words last a second each."""
    items = [[word, start + n, 1.0, None] for n, word in enumerate(texts[0].split())]
    custom = {"alternatives": [{"text": text} for text in texts]}
    return {"speaker": speaker, "alignment": {"word": items}, "custom": custom}


def test_recognized_words_and_alternatives_go_to_the_sentences_of_their_side_by_time():
    true = [
        Sentence((Word("x", start, end),), speaker, act)
        for speaker, act, start, end in [("A", "sd", 0, 2), ("B", "b", 1, 2), ("A", "qy", 2, 4)]
    ]
    results = [
        result("A", 0, "we left did", "we have left do"),
        result("A", 3, "you echo", "you elbow"),
        result("B", 3, "you"),
    ]
    call = recognized(Call(true), results)
    assert [(s.act, s.text) for s in call.sentences] == [
        ("sd", "we left"),
        ("b", ""),
        ("qy", "did you"),
    ]
    first, empty, last = map(dict, call.alternatives)
    assert first == {("we", "left"): 0, ("we", "have", "left"): -0.7}
    assert empty == {(): 0}
    both = math.log(1 + math.exp(-0.7))  # the second result's hypotheses agree on `you`
    assert last == pytest.approx({("did", "you"): both, ("do", "you"): both - 0.7})


def test_marks_come_from_the_transcribers_and_never_from_the_text(tmp_path):
    custom = {"act": "qy", "transcribed": "Well, it rains."}
    line = {"recording_id": "sw1", "speaker": "A", "text": "Well, it rains?", "custom": custom}
    (tmp_path / "a.jsonl").write_text(json.dumps(line))
    (call,) = punctuated(tmp_path / "a.jsonl")
    assert call.words == [Word(token) for token in ("Well", ",", "it", "rains", ".")]


def test_the_tables_are_filled_from_cuts(tiny_switchboard, tmp_path):
    tiny = tiny_switchboard.build(train=10, held_out=2, audio=True)
    manifests = prepare(tiny.corpus, tmp_path / "manifests", tiny.audio)
    train, dev, test = ([*read_transcripts(manifests[n])] for n in ("train", "dev", "test"))
    model = train_acts(train, dev, epochs=6)
    results = json.loads(json.dumps(evaluate_acts(manifests, model, tmp_path), allow_nan=False))

    seen, wanted = ([s.act for call in part for s in call.sentences] for part in (train, test))
    chance = 1 - wanted.count(max(seen, key=seen.count)) / len(wanted)
    heard = results["recognized_words"]
    for table in (results["true_words"], heard["one_best"], heard["summed"]):
        assert table["chance"]["error"] == pytest.approx(chance)
        assert table["best"]["sentences"] == 48
        assert table["best"]["error"] < 0.1
        assert table["both"]["bigram"]["error"] < 0.1
    assert results["acts_test"]["with_punctuation"]["error"] < 0.1
