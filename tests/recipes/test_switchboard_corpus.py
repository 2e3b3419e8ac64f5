import json
import shutil

import numpy as np
import pytest
from lhotse import CutSet, SupervisionSet, load_manifest, validate

from recipes.switchboard.corpus import prepare
from recipes.switchboard.ms98 import spoken_form
from recipes.switchboard.splits import split_calls
from recipes.switchboard.swda import cluster_act
from rescoring.errors import InputError

E, F = "edited", "filler"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "manifests"


@pytest.fixture
def sentences(tiny_switchboard, out):
    """Side A's sentences. ms98's lines are `treebank=spoken` or one word for both, 1 s each."""

    def run(rows, words):
        tiny_switchboard.write_swda(2001, [*rows, ("B", "b", "[ Right, + right. ] /")])
        pairs = [word.split("=") for word in words.split()]
        tiny_switchboard.write_ms98(
            2001, "A", [(i, i + 1, p[0], p[-1]) for i, p in enumerate(pairs)]
        )
        tiny_switchboard.write_ms98(2001, "B", [(0, 1, "right", "right"), (1, 2, "right", "right")])
        manifest = load_manifest(prepare(tiny_switchboard.corpus, out)["train"])
        return [s for s in manifest if s.speaker == "A"]

    return run


def calls_in(path):
    return sorted({supervision.recording_id for supervision in load_manifest(path)})


def skipped(out):
    entries = json.loads((out / "skipped.json").read_text())
    return {(entry["call"], entry["manifest"]): entry["reason"] for entry in entries}


@pytest.mark.parametrize(
    ("token", "spoken"),
    [
        ("h[ow]-", "h-"),
        ("-[o]kay", "-kay"),
        ("[laughter-no]", "no"),
        ("[laughter-y[eah]-]", "y-"),
        ("[laughter-ba[ck]]-", "ba-"),
        ("because_1", "because"),
        ("{alrighty}", "alrighty"),
        ("[yeam/yeah]", "yeam"),
        ("20/20", "20/20"),
        ("[vocalized-noise]", ""),
        ("<b_aside>", ""),
    ],
)
def test_ms98_words_are_spelled_as_said(token, spoken):
    assert spoken_form(token) == spoken


@pytest.mark.parametrize(
    ("tag", "act"),
    [
        ("sd(^q)^t", "sd"),
        ("qy^d", "qy^d"),
        ("qy^g", "qy"),
        ("qr", "qy"),
        ("nn^e", "ng"),
        ("^q^t", "^q"),
        ("b^m@", "b^m"),
        ("aa,o@", "aa"),
        ("co^t", "oo_co_cc"),
        ('"', 'fo_o_fw_"_by_bc'),
        ("+*", "+"),
    ],
)
def test_tags_are_clustered_as_in_the_coders_manual(tag, act):
    assert cluster_act(tag) == act


def test_a_row_and_its_continuations_are_one_sentence_with_the_first_act(sentences):
    rows = [
        ("A", "sd^t", "We met Mr. Lee. # Twice <laughter>, # --"),
        ("A", "+", "-- in ((Ohio)) /  *[[listen: Iowa?]]"),
        ("A", "x", "<Noise>. /"),
        ("A", "sv", "nice {very faint}"),
    ]
    first, second = sentences(rows, "we met Mr=mister lee twice [silence] in ohio nice")
    assert first.text == "We met mister Lee, Twice, in Ohio."
    assert first.custom["transcribed"] == "We met Mr Lee. Twice, in Ohio"
    assert (first.recording_id, first.channel, first.start, first.end) == ("sw2001", 0, 0, 8)
    assert first.alignment["word"][-1][:3] == ("ohio", 7, 1)
    assert (first.custom["act"], second.custom["act"], second.text) == ("sd", "sv", "nice.")


@pytest.mark.parametrize(
    ("act", "text", "mark"),
    [
        ("qy", "you do, /", "?"),
        ("sd", "you do? /", "?"),
        ("qy", "you do, -/", "."),
        ("qy", "you do, - /", "."),
        ("qy", "you do -- /", "?"),
        ("sd", "you do! /", "."),
    ],
)
def test_the_final_mark_follows_the_transcriber_and_the_act(sentences, act, text, mark):
    assert sentences([("A", act, text)], "you do")[0].text == "you do" + mark


def test_reparanda_nest_and_run_across_rows(sentences):
    rows = [
        ("A", "sd", "{F Oh, } [ [ I, + {F uh, } I ] was, --"),
        ("A", "+", "-- at, + {F um, } we were ] home. /"),
    ]
    (sentence,) = sentences(rows, "oh i uh i was at um we were home")
    assert sentence.custom["disfluency"] == [None, E, E, E, E, E, F, None, None, None]


def test_an_unclosed_bracket_marks_nothing_far_from_it(sentences):
    rows = [("A", "sd", "[ so " + "on " * 50 + "/"), ("A", "sd", "two + rooms /")]
    result = sentences(rows, "so " + "on " * 50 + "two rooms")
    assert {label for s in result for label in s.custom["disfluency"]} == {None}


def test_a_word_only_in_ms98_joins_the_word_before_and_is_edited_only_within_a_reparandum(
    sentences,
):
    rows = [("A", "sd", "[ We had, + ] [ it, + it ] broke. /"), ("A", "sd", "Then I left. /")]
    words = "---=uh we ---=h[ad]- had ---=a it it broke ---=and then i ---=i left"
    first, second = sentences(rows, words)
    assert (first.text, second.text) == ("uh We h- had, a it, it broke, and.", "Then I I left.")
    assert first.custom["disfluency"] == [F, E, E, E, None, E, None, None, None]
    assert second.custom["disfluency"] == [None] * 4
    assert (first.custom["ms98_only"], second.custom["ms98_only"]) == ([0, 2, 4, 8], [2])


def test_marks_follow_words_that_ms98_joins_or_splits(sentences):
    rows = [("A", "sd", "Yeah, going to, in eighty-three, see /"), ("A", "b", "Okay. /")]
    words = "yeah=yes going=gonna to=--- in eighty-three=eighty +++=three see okay=---"
    assert [s.text for s in sentences(rows, words)] == ["Yes, gonna, in eighty three, see."]


def test_swapped_sides_take_the_speakers_of_ms98(tiny_switchboard, out):
    tiny_switchboard.write_swda(2001, [("A", "qw", "Who is it? /"), ("B", "sd", "Me. /")])
    tiny_switchboard.write_ms98(2001, "A", [(4, 5, "Me", "me")])
    lines = [(i, i + 1, word, word) for i, word in enumerate(["who", "is", "it"])]
    tiny_switchboard.write_ms98(2001, "B", lines)
    train = load_manifest(prepare(tiny_switchboard.corpus, out)["train"])
    assert [(s.speaker, s.channel, s.text) for s in train] == [
        ("B", 1, "Who is it?"),
        ("A", 0, "Me."),
    ]


def test_untimed_calls_keep_their_order_and_the_transcribers_marks(tiny_switchboard, out):
    tiny_switchboard.build()
    rows = [("B", "qy", "Is it, --"), ("A", "b", "Yeah, /"), ("B", "+", "-- uh, far /")]
    tiny_switchboard.write_swda(3301, rows)
    tiny_switchboard.write_swda(2500, rows)
    tiny_switchboard.write_split("train", [2500])
    manifests = prepare(tiny_switchboard.corpus, out)
    acts, train = (list(load_manifest(manifests[name])) for name in ("acts_test", "train"))
    assert [s.text for s in acts] == ["Is it, uh, far", "Yeah,"]
    assert [s.text for s in train] == ["Is it, uh, far?", "Yeah."]
    for first, second in (acts, train):
        assert first.start < second.start and first.alignment is None
        # No "disfluency": this call has no markup.
        assert first.custom == {"act": "qy", "transcribed": "Is it, uh, far"}


def test_held_out_calls_are_never_in_train(tmp_path):
    splits = split_calls(tmp_path, ["2005", "2121", "2347", "4004", "4519"])
    assert splits["train"] == ["2005"]
    (tmp_path / "train.txt").write_text("# mine\nsw2006, 2121\n2005\n")
    assert split_calls(tmp_path, [])["train"] == ["2005", "2006"]


def test_recognized_sides_are_found_by_their_words_even_with_an_echo(tiny_switchboard, out):
    tiny_switchboard.build()
    tiny_switchboard.write_swda(3001, [("A", "sd", "uh I ran far /"), ("B", "b", "Yeah. /")])
    said = [(i, i + 1, word, word) for i, word in enumerate(["uh", "i", "ran", "far"])]
    tiny_switchboard.write_ms98(3001, "A", said)
    tiny_switchboard.write_ms98(3001, "B", [(5, 6, "Yeah", "yeah")])
    heard = [["%HESITATION", 0, 1], ["I", 1, 2], ["ran", 2, 3.5]]
    tiny_switchboard.write_recognized(3001, "r", [heard])
    tiny_switchboard.write_recognized(3001, "l", [[["Iran", 1, 3]], [["yeah", 5, 6]]])
    first, *rest = load_manifest(prepare(tiny_switchboard.corpus, out)["dev_recognized"])
    assert (first.speaker, first.text, first.end) == ("A", "uh i ran", 3.5)
    assert first.custom == {
        "alternatives": [{"text": "uh i ran", "confidence": 0.9}, {"text": "and i ran"}]
    }
    assert [(s.speaker, s.text) for s in rest] == [("B", "iran"), ("B", "yeah")]


def test_the_recognizers_output_is_optional(tiny_switchboard, out):
    manifests = prepare(tiny_switchboard.build(recognized=False).corpus, out)
    assert set(manifests) == {"train", "dev", "test", "acts_dev", "acts_test"}
    assert not skipped(out)


def test_bad_calls_are_reported_and_the_rest_is_used(tiny_switchboard, out, capsys):
    corpus = tiny_switchboard.build(train=6, held_out=2).corpus
    (corpus / "swda/sw00utt/sw_0001_2001.utt.csv").unlink()
    (corpus / "ms98/alignments/2/sw2002B-ms98-a-penn.text").unlink()
    (corpus / "ms98/alignments/2/sw2003A-ms98-a-penn.text").write_text("a b 0.1 x so so\n")
    tiny_switchboard.write_swda(2004, [("A", "sd", "Another call. /"), ("B", "b", "Yes. /")])
    tiny_switchboard.write_swda(2005, [("A", "zz", "So. /")])
    (corpus / "recognized/sw03001_l.json.txt").write_text('{"results": [')
    tiny_switchboard.write_recognized(3101, "r", [[["unrelated", 0, 1]]])
    manifests = prepare(corpus, out)
    causes = {
        ("sw2001", "train"): "no swda file",
        ("sw2002", "train"): "no ms98 file for side B",
        ("sw2003", "train"): "penn.text:1:",
        ("sw2004", "train"): "either way round",
        ("sw2005", "train"): "csv:2: 'zz'",
        ("sw3001", "dev_recognized"): "json.txt:1:",
        ("sw3101", "test_recognized"): "either way round",
    }
    reasons, errors = skipped(out), capsys.readouterr().err
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[key] and key[0] in errors for key, cause in causes.items())
    assert calls_in(manifests["train"]) == ["sw2006"]
    assert calls_in(manifests["dev"]) == ["sw3001", "sw3002"]
    assert calls_in(manifests["dev_recognized"]) == ["sw3002"]


def test_a_folder_without_the_corpus_is_refused(tmp_path, out):
    with pytest.raises(InputError, match="swda: no file like"):
        prepare(tmp_path, out)


def test_manifests_are_reused_only_for_the_same_input(tiny_switchboard, out):
    corpus = tiny_switchboard.build(train=2, audio=True).corpus
    train = prepare(corpus, out)["train"]
    written = train.stat().st_ino, train.stat().st_mtime_ns
    prepare(corpus, out)
    assert (train.stat().st_ino, train.stat().st_mtime_ns) == written
    tiny_switchboard.write_swda(2001, [("A", "sd", "Changed. /")])
    assert calls_in(prepare(corpus, out)["train"]) == ["sw2002"]
    train.unlink()
    assert isinstance(load_manifest(prepare(corpus, out)["train"]), SupervisionSet)
    assert isinstance(load_manifest(prepare(corpus, out, tiny_switchboard.audio)["train"]), CutSet)


def test_with_audio_each_call_is_a_cut_whose_words_lie_on_their_channel(tiny_switchboard, out):
    tiny_switchboard.build(train=5, exchanges=6, audio=True)
    folder = tiny_switchboard.audio / "swb1_d1" / "data"
    (folder / "sw02001.sph").unlink()
    (folder / "sw02003.sph").write_text("not audio")
    shutil.move(
        tiny_switchboard.write_audio(1, {"A": [(0, 1, "", "")], "B": []}), folder / "sw02005.sph"
    )
    manifests = prepare(tiny_switchboard.corpus, out, tiny_switchboard.audio)
    assert [call for call, _ in skipped(out)] == ["sw2001", "sw2003", "sw2005"]
    for path in manifests.values():
        validate(load_manifest(path))
    cuts = list(load_manifest(manifests["train"]))
    assert [(cut.id, len(cut.supervisions)) for cut in cuts] == [("sw2002", 12), ("sw2004", 12)]
    samples = cuts[0].load_audio()
    for supervision in cuts[0].supervisions:
        word = supervision.alignment["word"][0]
        levels = np.std(samples[:, int(word.start * 8000) : int(word.end * 8000)], axis=1)
        assert levels[supervision.channel] > 10 * levels[1 - supervision.channel]
