"""Each recipe from end to end, on a corpus of a few made-up recordings."""

import json
from argparse import Namespace

import pytest
import soundfile

import rescoring
from recipes.librispeech.books import read_books, with_three_marks
from recipes.running import remembered, run
from recipes.switchboard import __main__ as switchboard
from rescoring import TrainOptions
from rescoring.inputs import transcripts_from

SMALL = TrainOptions(units=100, embedding=16, width=16, epochs=2)


def test_book_text_keeps_three_marks_and_spells_titles_out(tmp_path):
    text = "“Stop!” cried Mr. O’Hara--a well-known man; 'is it _you_?'"
    assert with_three_marks(text) == "Stop. cried Mister O'Hara, a well known man. is it you?"
    (tmp_path / "a.txt").write_text("CHAPTER I.\n\nIt was\nlate. In 1803 he left.\n\nThe End\n")
    assert read_books(tmp_path) == ["It was late."]


def test_a_stage_is_redone_only_when_its_input_changes(tmp_path):
    results = []
    for text, value in (("a", 1), ("a", 2), ("b", 3)):
        (tmp_path / "input").write_text(text)
        results.append(remembered(tmp_path / "stage.json", [tmp_path / "input"], lambda v=value: v))
    assert results == [1, 1, 3]


def test_switchboard_with_audio_gives_a_model_and_results(tiny_switchboard, tmp_path, monkeypatch):
    monkeypatch.setattr(switchboard, "SETTINGS", SMALL)
    made, out = tiny_switchboard.build(train=4, exchanges=12, audio=True), tmp_path / "out"
    run(switchboard.recipe, Namespace(corpus=made.corpus, out=out, audio=made.audio, device="cpu"))
    results = json.loads((out / "results.json").read_text())
    assert results["prosody"] == "timing, pitch and energy"
    for words in ("true_words", "recognized_words"):
        assert results[words]["best"]["boundary_error"]["value"] < results[words]["chance"]["value"]
    assert (
        results["acts"]["true_words"]["best"]["error"]
        < results["acts"]["true_words"]["chance"]["error"]
    )
    (call,) = rescoring.annotate(
        out / "manifests" / "test.jsonl.gz", model=out / "model", system="lm"
    )
    assert {word.disfluency for word in call.words} == {None, "filler", "edited"}
    assert {"qy", "ny"} & {sentence.act for sentence in call.sentences}
    (tmp_path / "x.nbest").write_text("x-1 -1 -1 is the boat very old\nx-2 -2 -1 is the boat old\n")
    (heard,) = rescoring.rescore(tmp_path / "x.nbest", model=out / "model")
    assert heard.sentences[0].act == "qy"


def test_librispeech_clips_are_aligned_and_recognized(example, tmp_path):
    pytest.importorskip("pocketsphinx")
    from recipes.librispeech import corpus

    text = "The ferry left the harbourr an hour before dawn."  # one word that no dictionary has
    chapter = tmp_path / "part" / "1" / "2"
    chapter.mkdir(parents=True)
    samples, rate = soundfile.read(example.with_suffix(".flac"))
    soundfile.write(chapter / "1-2-0.flac", samples[: int(3.2 * rate)], rate)
    (chapter / "1-2.trans.txt").write_text(f"1-2-0 {text.upper().rstrip('.')}\n")
    (tmp_path / "punctuation").mkdir()
    (tmp_path / "punctuation" / "part.json").write_text(
        json.dumps({"audio_filepath": "x/1-2-0.flac", "text": text})
    )
    (clip,) = transcripts_from(corpus.prepare(tmp_path, "part", tmp_path / "out"))
    (heard,) = corpus.recognize(tmp_path, "part", tmp_path / "lattices")
    assert clip.text == text and all(word.phones for word in clip.words)
    aligned, recognized = (next(w for w in t.words if w.word == "before") for t in (clip, heard))
    assert aligned.start == pytest.approx(recognized.start, abs=0.05)
    assert "before" in rescoring.rescore(tmp_path / "lattices")[0].text
