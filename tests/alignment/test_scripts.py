"""Simulated matches, rewritten letter by letter in other scripts."""

import dataclasses
import itertools
import string

import pytest

from alignment import Alignment, Corpus, Event, Joint, Utterance, fit, score
from alignment.corpus.attributes import normalize
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.text import Splitter
from alignment.preprocess.tokens import split_tokens
from spatial.text.tokens import tokenize


def alphabet(consonants, vowels, **others):
    letters = [*(c for c in string.ascii_lowercase if c not in "aeiou"), *"aeiou"]
    return dict(zip(letters, [*consonants, *vowels], strict=True)) | others


SCRIPTS = {
    "devanagari": alphabet("बचदफगहजकलमनपखरसतवभषयझ", "ाेिोु"),
    "arabic": alphabet("بثدفغهجكلمنحقرستخشصطز", ["اَ", "عِ", "يِ", "وَ", "ضُ"]),
    "chinese": alphabet("巴次德夫格赫杰克勒姆恩普丘尔斯特维沃希亚兹", "阿埃伊奥乌", **{" ": ""}),
    "thai": alphabet("บจดฟกหชคลมนปขรสตวผซยศ", ["อา", "เอ", "อิ", "โอ", "อุ"], **{" ": ""}),
}


def rewritten(corpus, gold, script):
    def spell(text):
        return [SCRIPTS[script].get(letter, letter) for letter in text.lower()]

    def moved(label, said):
        at = [0, *itertools.accumulate(map(len, spell(said.text)))]
        spans = (f._replace(start=at[f.start], end=at[f.end]) for f in label.fragments)
        return Alignment(label.id, tuple(spans))

    def renamed(event):
        names = {k: "".join(spell(v[0])) for k, v in event.attributes.items()}
        own = {k: names[k] for k in Joint.names.attributes if k in names}
        return dataclasses.replace(event, attributes={**event.attributes, **own})

    said = [dataclasses.replace(u, text="".join(spell(u.text))) for u in corpus.utterances]
    return Corpus(said, map(renamed, corpus.events)), [*map(moved, gold, corpus.utterances)]


def f1(corpus, gold):
    return score(corpus, fit(Joint(), corpus).align(corpus), gold)["utterance"]["f1"]


@pytest.fixture(scope="module")
def english(simulated):
    return f1(*simulated)


@pytest.mark.slow
@pytest.mark.parametrize("script", ["devanagari", "arabic", "chinese"])
def test_a_match_aligns_as_well_in_another_script(simulated, english, script):
    assert f1(*rewritten(*simulated, script)) >= english - 0.02


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("तारे के ऊपर, तीर।", ["तारे", "के", "ऊपर", "तीर"]),
        ("நட்சத்திரம் মেসি", ["நட்சத்திரம்", "মেসি"]),
        ("فَوْقَ النَّجْمَةِ", ["فَوْقَ", "النَّجْمَةِ"]),
        ("می\u200cرود", ["می\u200cرود"]),
        ("星の上へmoss12点", ["星", "の", "上", "へ", "moss12", "点"]),
        ("ゴール!", ["ゴ", "ー", "ル"]),
        ("ยิงเข้า", ["ยิ", "ง", "เ", "ข้", "า"]),
        ("보라9가 pink_1 ❤\ufe0f it's", ["보라9가", "pink_1", "it", "s"]),
    ],
)
def test_both_packages_find_the_same_words(text, words):
    assert [text[word.start : word.end] for word in Splitter().words(text)] == words
    assert tokenize(text) == words


@pytest.mark.parametrize("names", [Joint.names, type(Joint.names)()])
@pytest.mark.parametrize(
    ("name", "text", "heard"),
    [
        ("里奥·梅西", "现在梅西射门", "梅西"),
        ("山田太郎", "ここで山田がシュート", "山田"),
        ("林 大地", "林のパス", "林"),
        ("ชนาธิป สรงกระสินธ์", "บอลถึงชนาธิปแล้ว", "ชนาธิป"),
        ("محمد صلاح", "يُسَدِّدُ صَلَاحٌ", "صَلَاحٌ"),
        ("सुनील छेत्री", "गेंद छेत्री के पास", "छेत्री"),
    ],
)
def test_a_name_is_found_with_no_spaces_and_whatever_its_vowels(names, name, text, heard):
    corpus = Corpus([Utterance(0, text, 1, 2)], [Event(0, 1, attributes={"player": name})])
    (scene,) = build_scenes(corpus, names=names)
    found = itertools.compress(scene.words, scene.is_name)
    assert [text[word.start : word.end] for word in found] == [heard]


def test_headers_and_copied_values_keep_their_marks():
    assert normalize("खिलाड़ी का नाम") == "खिलाड़ी_का_नाम"
    tokens = split_tokens("तारे 3rd 气温17.5度Oslo", Splitter())
    assert [token for token, *_ in tokens] == ["तारे", "3", "气", "温", "17.5", "度", "oslo"]
