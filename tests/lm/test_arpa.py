import gzip
import itertools

import numpy as np
import pytest

from rescoring.errors import InputError
from rescoring.lm import NgramLM, estimate, interpolate, prune, read_arpa, write_arpa

# As SRILM leaves a pruned model: no <unk>, and `a b c` without its suffix `b c`.
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-0.7\t</s>
-99\t<s>\t-0.5
-0.6\ta\t-2.5e-1
-0.8\tb\t0.125
-1.1\tc\t-0.3

\\2-grams:
-0.4\ta b\t-0.2
-0.2\t<s> a\t-0.1
-99\tb a

\\3-grams:
-0.05\ta b c
-0.15\t<s> a b

\\end\\
"""
SENTENCES = [list(words) for n in range(5) for words in itertools.product("abcx", repeat=n)]


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "lm.arpa").write_bytes(text.encode(errors="surrogateescape"))
        return read_arpa(tmp_path / "lm.arpa")

    return read_text


def log10s(lm, sentences=SENTENCES):
    return np.concatenate([lm.log_probs(sentence) for sentence in sentences]) / np.log(10)


def assert_equals_kenlm(lm, path, sentences):
    oracle = pytest.importorskip("kenlm").Model(str(path))
    expected = [score for s in sentences for score, _, _ in oracle.full_scores(" ".join(s))]
    np.testing.assert_allclose(log10s(lm, sentences), expected, atol=4e-5)


def test_back_off_follows_the_hand_derivation(read):
    lm = read(ARPA)
    assert log10s(lm, [["a", "b", "c"]]) == pytest.approx([-0.2, -0.15, -0.05, -0.3 - 0.7])
    assert log10s(lm, [["b", "c", "x"]]) == pytest.approx([-1.3, 0.125 - 1.1, -100.3, -0.7])


@pytest.mark.parametrize("unknown", [None, "<unk>", "<UNK>"])
def test_a_pruned_file_scores_as_in_kenlm(read, tmp_path, unknown):
    # KenLM restores `b c` in its hash table's slack, which three bigrams do not give it.
    more = "-1\tc a\n-2\tc b\n-3\tc c\n-4\ta a\n-99\tb a\n"
    text = ARPA.replace("2=3", "2=7").replace("-99\tb a\n", more)
    if unknown:
        text = text.replace("1=5", "1=6").replace("-0.7\t", f"-2\t{unknown}\t-0.4\n-0.7\t")
    assert_equals_kenlm(read(text), tmp_path / "lm.arpa", SENTENCES)


@pytest.mark.parametrize("change", ["none", "prune", "interpolate"])
def test_written_models_score_as_in_kenlm(make_text, tmp_path, change):
    lm = estimate(make_text(400), 4)
    if change == "prune":
        lm = prune(lm, 500)
    elif change == "interpolate":
        lm = interpolate([lm, estimate(make_text(50, words=90, seed=2), 2)], [0.5, 0.5])
    write_arpa(lm, tmp_path / "lm.arpa")
    assert_equals_kenlm(lm, tmp_path / "lm.arpa", make_text(200, words=70, seed=1))


@pytest.mark.parametrize("seed", range(5))
def test_missing_prefixes_and_suffixes_score_by_the_definition(read, tmp_path, seed):
    random = np.random.default_rng(seed)
    listed = [[("<s>",), ("</s>",), ("<unk>",), ("a",), ("b",), ("c",)]]
    for n in (2, 3, 4):
        possible = itertools.product(["<s>", *"abc"], *["abc"] * (n - 2), [*"abc", "</s>"])
        listed.append([ngram for ngram in possible if random.random() < 0.2])
    table = {g: (-1 - random.random(), random.choice([0, -0.5, 0.2])) for x in listed for g in x}
    lines = ["\\data\\", *(f"ngram {n}={len(x)}" for n, x in enumerate(listed, 1))]
    for n, level in enumerate(listed, 1):
        lines += [f"\\{n}-grams:", *(f"{table[g][0]} {' '.join(g)} {table[g][1]}" for g in level)]

    def score(ngram):
        if ngram in table:
            return table[ngram][0]
        return table.get(ngram[:-1], (0, 0))[1] + score(ngram[1:])

    padded = [("<s>", *(w.replace("x", "<unk>") for w in s), "</s>") for s in SENTENCES]
    expected = [score(s[max(0, i - 3) : i + 1]) for s in padded for i in range(1, len(s))]
    lm = read("\n".join([*lines, "\\end\\"]))
    np.testing.assert_allclose(log10s(lm), expected, atol=1e-5)
    lm.save(tmp_path / "lm.xz")
    np.testing.assert_allclose(log10s(NgramLM.load(tmp_path / "lm.xz")), expected, atol=0.11)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz"])
@pytest.mark.parametrize(("order", "size"), [(1, 100), (4, 100), (6, 0)])
def test_writing_and_reading_keeps_the_model(make_text, tmp_path, name, order, size):
    text = [*make_text(size), ["naïve", ","]]
    lm = estimate(text, order)
    write_arpa(lm, tmp_path / name)
    if name.endswith(".gz"):
        assert gzip.decompress((tmp_path / name).read_bytes()).startswith(b"\\data\\")
    back = read_arpa(tmp_path / name)
    assert (back.words, back.counts) == (lm.words, lm.counts)
    text += make_text(30, seed=1)
    np.testing.assert_allclose(log10s(back, text), log10s(lm, text), atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ARPA.replace("\n", "\r\n"),
        "Made by a tool. The model follows \\data\\ below.\n\n" + ARPA,
        ARPA.replace("\t", "   ").replace("\n", " \n\n "),
        ARPA.replace("ngram 1=", "ngram  1=   ").rstrip(),
        ARPA.replace("-99", "-inf"),
        ARPA.replace("1=5", "1=6").replace("-0.7\t", "-99\t<eps>\n-0.7\t"),
        ARPA.replace("\\2-grams:\n", "\\2-grams:\n# a comment\n") + "# saved in C:\\models\n",
    ],
)
def test_layout_changes_no_score(read, text):
    np.testing.assert_array_equal(log10s(read(text)), log10s(read(ARPA)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", r"lm.arpa:1: there is no \\data"),
        (ARPA[-20:], "", "lm.arpa:20: .*truncated"),
        ("2=3", "2=4", "lm.arpa:18: the header promises 4 2-grams but there are 3"),
        ("2=3", "2=999999999999", "but there are 3"),
        ("2=3", "2=2", "lm.arpa:16: there are more 2-grams"),
        ("ngram 3=2\n", "", r"lm.arpa:17: expected \\end"),
        ("-0.4", "-0,4", 'lm.arpa:14: "-0,4" is not a log10 probability'),
        ("-0.4", "0.4", 'lm.arpa:14: "0.4" is not a log10 probability'),
        ("0.125", "nan", "lm.arpa:10: this is no 1-gram"),
        ("\tb a\n", "\tb\n", "lm.arpa:16: this is no 2-gram"),
        ("\tb a\n", "\tb z\n", 'lm.arpa:16: the word "z" is not among'),
        ("\tb a\n", "\ta b\n", '"a b" is listed twice'),
        ("\tc\t", "\ta\t", 'lm.arpa:11: the 1-gram "a" is listed twice'),
        ("</s>", "end", "</s> is not among"),
        ("</s>", "caf\udce9", "lm.arpa:7: this is not UTF-8"),
    ],
)
def test_faults_are_named_with_their_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(ARPA.replace(old, new))


def test_a_word_with_a_space_is_not_written(tmp_path):
    with pytest.raises(InputError, match="white space"):
        write_arpa(estimate([["new york"]]), tmp_path / "lm.arpa")
