"""Reads the event feeds of soccer data providers through kloppy, which is the `feeds` extra."""

import collections
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from alignment.corpus.records import Event
from alignment.errors import InputError, import_extra, require
from alignment.io.records import parse_event
from alignment.io.sources import File, read_bytes

# kloppy's arguments for each provider's events and, where they are a file apart, its line-ups.
PROVIDERS = {
    "statsbomb": ("event_data", "lineup_data"),
    "opta": ("f24_data", "f7_data"),
    "wyscout": ("event_data",),
}

# These are logged around most other events, and commentary speaks of those.
_UNREMARKED = ("ball receipt*", "carry", "pressure")


def read_feed(
    provider: str, events: File, lineups: File | None = None, game: str = ""
) -> list[Event]:
    """Returns a match's events that have a player, other than receipts, carries and pressure.

    Each keeps the provider's id. Its attributes are `type`, `outcome`, `player`, `recipient`,
    `team` and kloppy's qualifiers, such as `body_part`. Events that kloppy infers are left out.

    Args:
        provider: `statsbomb`, `opta` or `wyscout`.
        events: The feed. For Opta, the F24 file.
        lineups: For StatsBomb, the line-ups. For Opta, the F7 file.
        game: What to call the match.
    """
    require(provider in PROVIDERS, f"There is no feed {provider!r}. Use {', '.join(PROVIDERS)}.")
    paths, arguments = [events, *filter(None, [lineups])], PROVIDERS[provider]
    wanted = "a line-up file too" if len(arguments) == 2 else "no line-up file"
    require(len(paths) == len(arguments), f"{events}: the {provider} format takes {wanted}.")
    loader = import_extra(f"kloppy.{provider}", "feeds")
    contents = [read_bytes(path) for path in paths]  # Given a name, kloppy might download it.
    if provider == "wyscout":  # Its public data escapes accented letters twice.
        contents = [re.sub(rb"\\(\\u[0-9a-fA-F]{4})", rb"\1", each) for each in contents]
    try:
        files = dict(zip(arguments, map(io.BytesIO, contents), strict=True))
        dataset = loader.load(**files, coordinates=provider)  # Converting them takes as long again.
    except Exception as error:  # kloppy lets its parsers' own errors through.
        raise InputError(
            f"{' and '.join(map(str, paths))}: not in the {provider} format "
            f"({type(error).__name__}: {error}). Check the provider and the files."
        ) from None
    nicknames = _nicknames(contents[1]) if provider == "statsbomb" else {}

    # kloppy splits some records, such as a foul with a card, into events that share an id.
    parts = collections.defaultdict(list)
    for event in dataset.events:
        if event.player and _is_logged(event) and event.event_name.lower() not in _UNREMARKED:
            parts[event.event_id].append(event)
    return [
        parse_event({"game": game, **_record(each, nicknames)}, number, str(events))
        for number, each in enumerate(parts.values())
    ]


def _is_logged(event: Any) -> bool:
    raw = event.raw_event
    return bool(str(event.event_id) == str(raw["id"] if isinstance(raw, dict) else raw.id))


def _record(parts: list[Any], nicknames: Mapping[str, str]) -> dict[str, Any]:
    def name(player: Any) -> str | None:
        return player and (nicknames.get(player.player_id) or player.full_name)

    event, details = parts[0], collections.defaultdict(list)
    for attribute, value in (detail for part in parts for detail in _details(part)):
        details[attribute].append(value)
    return {
        "period": event.period.id,
        "id": event.event_id,
        "time": event.timestamp.total_seconds(),
        "type": event.event_name.lower().replace(" ", "_"),
        "player": name(event.player),
        "recipient": name(_recipient(event)),
        "team": event.team.name,
        **details,
    }


def _recipient(event: Any) -> Any:
    """Returns who a pass was meant for. kloppy keeps that for a completed pass only."""
    raw = event.raw_event if isinstance(event.raw_event, dict) else {}
    if meant := (raw.get("pass") or {}).get("recipient"):
        return event.team.get_player_by_id(meant["id"])
    return getattr(event, "receiver_player", None)


def _details(event: Any) -> Iterator[tuple[str, Any]]:
    if event.result is not None:
        yield "outcome", event.result.name.lower()
    if card := getattr(event, "card_type", None):
        yield "card", card.name.lower()
    for qualifier in event.qualifiers or ():
        words = re.findall(r"[A-Z][a-z]*", type(qualifier).__name__.removesuffix("Qualifier"))
        value = qualifier.value
        yield "_".join(words).lower(), value if isinstance(value, bool) else value.name.lower()


def _nicknames(lineups: bytes) -> dict[str, str]:
    """Returns the names that commentators use. kloppy gives the legal ones."""
    players = (player for team in json.loads(lineups) for player in team["lineup"])
    return {str(player["player_id"]): player.get("player_nickname") for player in players}
