import sys

import pytest

from alignment import InputError, read_feed
from tests.alignment.io.feeds import write_feed

pytest.importorskip("kloppy", reason="needs the feeds extra: run `make install`")


@pytest.mark.parametrize("provider", ["statsbomb", "opta", "wyscout"])
def test_each_provider_gives_the_same_attributes(tmp_path, provider):
    cross, goal, *_ = read_feed(provider, *write_feed(tmp_path, provider), game="g")
    assert [(e.id, e.game, e.period, e.time) for e in (cross, goal)] == [
        ("cross", "g", "1", 10),
        ("goal", "g", "1", 12),
    ]
    assert {"type": ("pass",), "player": ("Jo Moss",)}.items() <= cross.attributes.items()
    assert "cross" in cross.attributes["pass"]
    assert {"outcome": ("goal",), "team": ("Rovers",)}.items() <= goal.attributes.items()


def test_a_foul_with_a_card_is_one_event_and_receipts_are_left_out(tmp_path):
    cross, _, foul = read_feed("statsbomb", *write_feed(tmp_path, "statsbomb"))
    assert cross.attributes["recipient"] == ("Kit Ade",)
    assert (foul.attributes["type"], foul.attributes["card"]) == (
        ("foul_committed",),
        ("first_yellow",),
    )


def test_the_wrong_files_are_explained(tmp_path):
    events, lineups = write_feed(tmp_path, "statsbomb")
    with pytest.raises(InputError, match="takes a line-up file too"):
        read_feed("statsbomb", events)
    with pytest.raises(InputError, match="feed1: not in the opta format"):
        read_feed("opta", events, lineups)


def test_without_kloppy_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kloppy.wyscout", None)
    with pytest.raises(InputError, match=r"groundlab\[feeds\]"):
        read_feed("wyscout", *write_feed(tmp_path, "wyscout"))
