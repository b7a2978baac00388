"""Synthetic matches with commentary, whose fragments are known exactly."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Utterance
from alignment.io.records import parse_event

_PLAYERS_A_SIDE = 11
_FIRST_NAMES = "Ada Bo Cy Dee Eli Fay Gus Ida Jo Kit Lou Max".split()
_STEMS = """Ash Bram Cald Dov Elk Fenn Gor Holm Ilk Jex Kirk Lum Mab Nev Okk Pry Quil Rud Sax Tev
    Ulm Vik Wex Yar""".split()
_ENDINGS = "by ton well sen ard ic o ez".split()
_TEAMS = "Athletic Borough County Dynamo Harriers Rovers Wanderers Zenith".split()

# For each kind of play: its event's fields, the probability of a mention, and ways to say it.
_PLAYS: dict[str, tuple[dict[str, Any], float, tuple[str, ...]]] = {
    "pass": ({"type": "pass"}, 0.4, ("{a} passes to {b}", "{a} finds {b}", "{a} slides it to {b}")),
    "cross": (
        {"type": "pass", "qualifiers": ["cross"]},
        0.9,
        ("{a} crosses", "{a} whips in a cross for {b}", "a deep cross from {a}"),
    ),
    "tackle": ({"type": "tackle"}, 0.7, ("{a} wins it back", "a strong tackle by {a}")),
    "foul": ({"type": "foul"}, 0.9, ("{a} brings down {b}", "a clumsy foul by {a}")),
    "clearance": ({"type": "clearance"}, 0.7, ("{a} clears", "{a} hacks it away")),
    "miss": ({"type": "shot", "outcome": "wide"}, 1, ("{a} shoots wide", "{a} drags it wide")),
    "shot": ({"type": "shot", "outcome": "saved"}, 1, ("{a} shoots", "{a} tries his luck")),
    "goal": ({"type": "shot", "outcome": "goal"}, 1, ("{a} scores", "a fine goal by {a}")),
    "save": ({"type": "save"}, 0.9, ("{a} saves", "it is tipped over by {a}")),
}
_NEXT = {
    "pass": 60,
    "cross": 8,
    "tackle": 12,
    "foul": 4,
    "clearance": 6,
    "miss": 4,
    "shot": 5,
    "goal": 1,
}
_JOINS = (", ", " and ", ", then ", " but ", " ")
_ASIDES = (
    "the rain is getting heavier",
    "what an atmosphere in the stadium today",
    "the manager looks worried on the bench",
    "{a} signed a new contract during the summer after a long year out with injury",
    "these two sides last met in the cup",
)


def simulate(seed: int = 0, games: int = 4, minutes: float = 30) -> tuple[Corpus, list[Alignment]]:
    """Returns games "1", "2" and so on, each with its own players, and their gold alignments.

    An utterance tells of up to three events, one to three seconds behind them. Many events
    go unmentioned, and some utterances, or their last clauses, are asides.
    """
    utterances, events, gold = [], [], []
    for game in map(str, range(1, games + 1)):
        draws = random.Random(f"{seed}/{game}")
        plays = list(_play(draws, game, 60 * minutes))
        events += [event for _, event in plays]
        for utterance, alignment in _commentate(draws, game, plays):
            utterances.append(utterance)
            gold.append(alignment)
    return Corpus(utterances, events), gold


def _play(draws: random.Random, game: str, seconds: float) -> Iterator[tuple[str, Event]]:
    stems = draws.sample(_STEMS, 2 * _PLAYERS_A_SIDE)
    names = [f"{draws.choice(_FIRST_NAMES)} {stem}{draws.choice(_ENDINGS)}" for stem in stems]
    squads, teams = (names[:_PLAYERS_A_SIDE], names[_PLAYERS_A_SIDE:]), draws.sample(_TEAMS, 2)
    time, side, holder, kind = 0.0, 0, squads[0][-1], "pass"
    for number in itertools.count():
        if (time := time + draws.uniform(1.5, 5)) > seconds:
            return
        kind = "save" if kind == "shot" else draws.choices([*_NEXT], [*_NEXT.values()])[0]
        mate = draws.choice([name for name in squads[side][1:] if name != holder])
        rival, keeper = draws.choice(squads[1 - side][1:]), squads[1 - side][0]
        # Who acts, toward whom, and who has the ball afterwards.
        player, recipient, holder = {
            "pass": (holder, mate, mate),
            "cross": (holder, mate, mate),
            "foul": (rival, holder, holder),
            "tackle": (rival, None, rival),
            "clearance": (rival, None, mate),
            "save": (keeper, None, keeper),
            "shot": (holder, None, holder),
        }.get(kind, (holder, None, keeper))
        side = int(holder in squads[1])
        record = {"game": game, "period": 1, "id": f"{game}-e{number}", "time": round(time, 1)}
        people = {"player": player, "recipient": recipient, "team": teams[player in squads[1]]}
        yield kind, parse_event(record | _PLAYS[kind][0] | people, number, origin="")


def _commentate(
    draws: random.Random, game: str, plays: Sequence[tuple[str, Event]]
) -> Iterator[tuple[Utterance, Alignment]]:
    remaining = iter(plays)
    for number in itertools.count():
        if not (spell := list(itertools.islice(remaining, draws.randint(1, 3)))):
            return
        clauses: list[tuple[str, Event | None]] = [
            (_say(draws.choice(_PLAYS[kind][2]), event), event)
            for kind, event in spell
            if draws.random() < _PLAYS[kind][1]
        ]
        if not clauses or draws.random() < 0.15:
            clauses.append((_say(draws.choice(_ASIDES), draws.choice(plays)[1]), None))

        text, fragments = "", []
        for clause, event in clauses:
            text += (draws.choice(_JOINS) if event else ", and ") if text else ""
            if event:
                fragments.append(Fragment(len(text), len(text) + len(clause), (event.id,)))
            text += clause
        name, text, lag = f"{game}-u{number}", f"{text[0].upper()}{text[1:]}.", draws.uniform(1, 3)
        start, end = round(spell[0][1].time + lag, 1), round(spell[-1][1].time + lag + 1, 1)
        yield Utterance(name, text, start, end, game, "1"), Alignment(name, tuple(fragments))


def _say(template: str, event: Event) -> str:
    a, b = (event.attributes.get(role, ("-",))[0].split()[-1] for role in ("player", "recipient"))
    return template.format(a=a, b=b)
