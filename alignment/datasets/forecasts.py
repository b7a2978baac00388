"""Synthetic weather notes with no clock, which paraphrase their records and round their numbers."""

import random
from typing import Any

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Utterance
from alignment.preprocess.numbers import spell

# For each type of record that has a number: its range, and ways to say it.
_MEASURES = {
    "temperature": (range(36), "highs of {}|it will reach {} degrees|expect {} by the afternoon"),
    "wind": (range(5, 60), "gusts of {}|blowing at {} knots|a breeze of {} off the coast"),
    "humidity": (range(30, 100), "{} percent moisture|the air holds {} percent|dampness at {}"),
}
# For each other type: ways to say each of its levels. None says the type or the level.
_CONDITIONS = {
    "rain": {
        "none": "it should stay dry|leave your coat at home",
        "light": "a little drizzle|the odd shower is likely",
        "heavy": "bring an umbrella|downpours all day",
    },
    "sky": {
        "clear": "plenty of sunshine|not a cloud in sight",
        "broken": "bright spells at times|the sun comes and goes",
        "overcast": "a grey day|dull and gloomy",
    },
    "pollen": {
        "low": "an easy day for hay fever|little to sneeze at",
        "high": "keep the tissues close|a bad day for allergies",
    },
}
_JOINS = (", ", ". ", " and ", ", but ", "; ")
_ASIDES = ("have a good day", "more from us at noon", "thanks for your photos", "stay tuned")
_LOGGED, _MENTIONED, _ASIDE = 0.9, 0.5, 0.3  # The probabilities of each.


def simulate_forecasts(seed: int = 0, days: int = 500) -> tuple[Corpus, list[Alignment]]:
    """Returns a note and up to six records for each of the games "1", "2" and so on, and gold.

    A note tells of about half of its day's records, in any order, and may have an aside.
    """
    utterances, events, gold = [], [], []
    for day in map(str, range(1, days + 1)):
        draws, clauses = random.Random(f"{seed}/{day}"), list[tuple[str, str]]()
        for kind in (*_MEASURES, *_CONDITIONS):
            if draws.random() < _LOGGED:
                fields, clause = _record(draws, kind)
                events.append(Event(kind, attributes={"type": kind} | fields, game=day))
                clauses += [(clause, kind)] * (draws.random() < _MENTIONED)
        if not clauses or draws.random() < _ASIDE:
            clauses.append((draws.choice(_ASIDES), ""))
        draws.shuffle(clauses)

        text, fragments = "", []
        for clause, kind in clauses:
            text += draws.choice(_JOINS) if text else ""
            fragments += [Fragment(len(text), len(text) + len(clause), (kind,))] * bool(kind)
            text += clause
        utterances.append(Utterance(day, f"{text}.", game=day))
        gold.append(Alignment(day, tuple(fragments)))
    return Corpus(utterances, events), gold


def _record(draws: random.Random, kind: str) -> tuple[dict[str, Any], str]:
    """Returns a record's fields and a clause. Half of the numbers are inexact, and half spelled."""
    if kind in _CONDITIONS:
        level, wordings = draws.choice([*_CONDITIONS[kind].items()])
        return {"level": level}, draws.choice(wordings.split("|"))
    values, wordings = _MEASURES[kind]
    value = draws.choice(values)
    near = abs(value + draws.choice([-2, -1, 1, 2]))
    said = draws.choice([value, value, near, 5 * round(value / 5)])
    hedge = "" if said == value else draws.choice(["", "about ", "around "])
    number = draws.choice([str(said), spell(said, "en")[0]])
    return {"value": value}, draws.choice(wordings.split("|")).format(hedge + number)
