import pytest

from spatial.text.tokens import Speller, count_pairs, lemmatize, tokenize

TRAINING = 3 * ["go to the top most horse", "two left of the house", "go 2 up", "the westernmost"]
SPELLER = Speller(count_pairs(map(tokenize, [*TRAINING, "the hourse", "the pyramid"])))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("go to teh horsse", "go to the horse"),
        ("the wetsernmots", "the westernmost"),
        ("the tophorse", "the top horse"),
        ("the topmost horse", "the topmost horse"),
        ("go tqo the", "go to the"),
        ("tqo left", "two left"),
        ("top most hourse", "top most horse"),
        ("of the hourse", "of the house"),
    ],
)
def test_a_typo_becomes_the_close_word_that_fits(written, read):
    assert SPELLER.mend(written.split()) == read.split()


@pytest.mark.parametrize(
    "text", ["go 3 up", "go tw the", "the pyramid", "the zebra", "top most house"]
)
def test_numbers_common_words_and_words_like_no_other_are_left_alone(text):
    assert SPELLER.mend(text.split()) == text.split()


def test_lemmas_keep_punctuation_directions_and_names():
    lemmas = lemmatize("UPS is touching 2 boxes, to the left.", names=["ups"])
    assert lemmas == "ups be touch 2 box, to the left."
    assert lemmatize(lemmas, names=["ups"]) == lemmas
