import sys

import jax.numpy as jnp
import numpy as np
import pytest

from spatial import InputError, Move, Reading, Vocabulary, read_moves
from spatial.data.mirrors import mirror_task
from spatial.evaluation.moves import score_moves
from spatial.models.blocks.grounding import geometric_median
from spatial.models.goal.features import OPEN_RANKS, ordinals
from spatial.models.goal.grounding import score_lines
from spatial.text import minilm
from spatial.text.mirroring import HORIZONTAL, VERTICAL, mirror_text
from tests.builders import blocks_files, task, write_files


def test_an_english_word_is_never_respelled():
    known = Vocabulary.from_tasks(
        [task(instruction="right line three east")] * 3, Reading(respell=True)
    )
    assert known.read("eight nine there last rigth") == ["eight", "nine", "there", "last", "right"]


def test_numbers_are_read_alike_however_they_are_written():
    read = Vocabulary(reading=Reading(numbers=True)).read
    assert read("Eight 3rd r3c7") == ["8", "third", "r", "3", "c", "7"]
    assert Vocabulary(objects=("6",)).read("the 6th, not the 7th") == [
        "the",
        "6",
        "not",
        "the",
        "7th",
    ]


@pytest.mark.parametrize(
    ("text", "axis", "image"),
    [
        ("left of the northwest tree", HORIZONTAL, "right of the northeast tree"),
        ("above the southernmost rock", VERTICAL, "below the northernmost rock"),
        ("right above the star", HORIZONTAL, None),
        ("the second rock", HORIZONTAL, None),
        ("lfet of the star", HORIZONTAL, None),
    ],
)
def test_text_is_mirrored_only_where_that_is_safe(text, axis, image):
    assert mirror_text(text, axis) == image


def test_a_mirrored_task_moves_its_map_and_goal():
    image = mirror_task(task(instruction="right of the star"), HORIZONTAL)
    assert (image.terrain[0], image.objects, image.goal) == ("~..", (("star", 0, 2),), (0, 1))


def test_a_rank_picks_the_third_from_the_left():
    fit = jnp.full((2, 7), -20.0).at[[0, 1, 0, 1], [0, 2, 3, 6]].set(0)
    scores = fit + score_lines(jnp.zeros((2, OPEN_RANKS)).at[1, 2].set(5), ordinals(fit, fit))
    assert np.unravel_index(scores.argmax(), fit.shape) == (0, 3)


def test_the_point_of_least_expected_error_is_a_majoritys():
    found = geometric_median(jnp.array([[0.0, 0, 0], [4, 0, 3]]), jnp.array([0.7, 0.3]))
    np.testing.assert_allclose(found, 0, atol=0.01)


def test_errors_are_in_block_lengths():
    blocks = (("1", 0, 0.1, 0), ("2", 0.2, 0.1, 0))
    true, guess = (
        Move(0, "a", blocks, 0, (0, 0.1, 0), 0.1),
        Move(0, "a", blocks, 1, (0.3, 0.1, 0.4), 0.1),
    )
    scores = {name: each.item() for name, each in score_moves([guess], [true]).items()}
    assert scores == pytest.approx({"source_accuracy": 0, "source_error": 2, "error": 5})


def test_a_move_has_the_first_state_and_the_block_that_differs(tmp_path):
    move = read_moves(write_files(tmp_path, blocks_files()))["train"][0]
    assert (move.blocks[1], move.source, move.target) == (
        ("bmw", 0.5, 0.1, -0.3),
        1,
        (-0.83, 0.1, 1),
    )


def test_without_its_extra_the_encoder_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"groundlab\[encoder\]"):
        minilm._load.__wrapped__()


@pytest.mark.parametrize("cause", ["could not be downloaded", "cannot be read"])
def test_a_cut_download_of_the_encoder_gets_a_message(monkeypatch, tmp_path, cause):
    def download(*_, **__):
        if cause == "could not be downloaded":
            raise RuntimeError("peer closed connection")
        (tmp_path / "cut").write_text('{"vers')
        return str(tmp_path / "cut")

    hub = pytest.importorskip("huggingface_hub", reason="needs the encoder extra")
    monkeypatch.setattr(hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=cause):
        minilm._load.__wrapped__()


@pytest.mark.slow
def test_the_encoder_puts_a_word_near_its_synonym_and_then_needs_no_network(monkeypatch):
    try:
        vectors = minilm.embed(["pine", "gem", "pony", "tree", "diamond", "horse"])
    except InputError as error:
        pytest.skip(str(error))
    assert (vectors[:3] @ vectors[3:].T).argmax(axis=1).tolist() == [0, 1, 2]
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("It used the network."))
    assert "encoder" in minilm._load.__wrapped__()[1]
