"""Synthetic miniatures of the providers' feeds: Moss crosses for Ade, who scores with a header."""

import json

HOME, AWAY = {"id": 1, "name": "Rovers"}, {"id": 2, "name": "County"}


def statsbomb():
    def record(id, kind, name, second, team=HOME, player=None, **more):
        placed = {"player": {"id": player}, "location": [100.0, 40.0]} if player else {}
        return {
            "id": id,
            "period": 1,
            "timestamp": f"00:00:{second:06.3f}",
            "type": {"id": kind, "name": name},
            "team": team,
            "possession_team": HOME,
            "play_pattern": {"id": 1},
            "duration": 0.5,
            **placed,
            **more,
        }

    def lineup(team, *players):
        people = [
            {"player_id": id, "player_name": name, "player_nickname": nick, "jersey_number": id}
            for id, name, nick in players
        ]
        return {"team_id": team["id"], "team_name": team["name"], "lineup": people}

    tactics = {"formation": 442, "lineup": []}
    cross = {"recipient": {"id": 9}, "end_location": [110.0, 40.0], "length": 9, "cross": True}
    header = {"outcome": {"id": 97}, "end_location": [120.0, 40.0, 1.0], "body_part": {"id": 37}}
    events = [
        *(record(f"xi{t['id']}", 35, "Starting XI", 0, t, tactics=tactics) for t in (HOME, AWAY)),
        record("start", 18, "Half Start", 0),
        record("cross", 30, "Pass", 10, player=7, **{"pass": cross}),
        record("receipt", 42, "Ball Receipt*", 11, player=9),
        record(
            "goal",
            16,
            "Shot",
            12,
            player=9,
            shot=header | {"type": {"id": 87}, "statsbomb_xg": 0.5},
        ),
        record("foul", 22, "Foul Committed", 50, AWAY, 4, foul_committed={"card": {"id": 7}}),
        record("end", 34, "Half End", 59),
    ]
    lineups = [
        lineup(HOME, (7, "Joanne Mary Moss", "Jo Moss"), (9, "Kit Ade", None)),
        lineup(AWAY, (4, "Lou Kim", None)),
    ]
    return json.dumps(events), json.dumps(lineups)


def opta():
    def record(id, kind, second, player="", qualifiers=()):
        time = f"2020-01-01T15:00:{second:02d}.000"
        return (
            f'<Event id="{id}" event_id="{second}" type_id="{kind}" period_id="1" min="0" '
            f'sec="{second}" x="90" y="50" team_id="1" outcome="1" timestamp="{time}" '
            f'last_modified="{time}" {player and f"player_id={chr(34)}{player}{chr(34)}"}>'
            + "".join(f'<Q qualifier_id="{each}" value="50"/>' for each in qualifiers)
            + "</Event>"
        )

    def team(id, side, name, players):
        lineup = "".join(
            f'<MatchPlayer PlayerRef="p{n}" Formation_Place="{n}" ShirtNumber="{n}" '
            'Status="Start"/>'
            for n, _, _ in players
        )
        people = "".join(
            f'<Player uID="p{n}"><PersonName><First>{first}</First>'
            f"<Last>{last}</Last></PersonName></Player>"
            for n, first, last in players
        )
        return (
            f'<TeamData TeamRef="t{id}" Side="{side}" Score="0" Formation="442">'
            f"<PlayerLineUp>{lineup}</PlayerLineUp></TeamData>",
            f'<Team uID="t{id}"><Name>{name}</Name>{people}</Team>',
        )

    events = (
        record("start", 32, 0)
        + record("cross", 1, 10, "7", (2, 140, 141))
        + record("goal", 16, 12, "9", (15,))
        + record("end", 30, 59)
    )
    home = team(1, "Home", "Rovers", [(7, "Jo", "Moss"), (9, "Kit", "Ade")])
    away = team(2, "Away", "County", [(4, "Lou", "Kim")])
    return (
        f'<Games><Game id="1" game_date="2020-01-01T15:00:00" matchday="1">{events}</Game></Games>',
        f"<SoccerFeed><SoccerDocument><MatchData>"
        "<MatchInfo><Result Type='NormalResult'/></MatchInfo>"
        "<Stat Type='first_half_start'>20200101T150000+0000</Stat>"
        "<Stat Type='first_half_end'>20200101T150059+0000</Stat>"
        f"{home[0]}{away[0]}</MatchData>{home[1]}{away[1]}</SoccerDocument></SoccerFeed>",
    )


def wyscout():
    def record(id, kind, subkind, second, player, tags):
        return {
            "id": id,
            "eventName": kind,
            "subEventName": subkind,
            "eventSec": second,
            "matchPeriod": "1H",
            "teamId": 1,
            "playerId": player,
            "positions": [{"x": 90, "y": 50}] * 2,
            "tags": [{"id": tag} for tag in tags],
        }

    def person(id, first, last):
        return {"player": {"wyId": id, "firstName": first, "lastName": last}}

    feed = {
        "events": [
            record("cross", 8, 80, 10, 7, [1801]),
            record("goal", 10, 100, 12, 9, [101, 403]),
        ],
        "teams": {str(t["id"]): {"team": {"officialName": t["name"]}} for t in (HOME, AWAY)},
        "players": {"1": [person(7, "Jo", "Moss"), person(9, "Kit", "Ade")], "2": []},
    }
    return (json.dumps(feed),)


def write_feed(folder, provider):
    texts = {"statsbomb": statsbomb, "opta": opta, "wyscout": wyscout}[provider]()
    for index, text in enumerate(texts):
        (folder / f"feed{index}").write_text(text)
    return [folder / f"feed{index}" for index in range(len(texts))]
