import datetime

import numpy as np
import pytest

from alignment import GameClock, InputError, read_events
from alignment.io.clocks import parse_period

KICK_OFF = datetime.datetime(2031, 9, 7, 19, tzinfo=datetime.UTC)
SPELLINGS = {
    "s": str,
    "ms": lambda time: str(1000 * time),
    "min": lambda time: str(time / 60),
    "clock": lambda time: f"{time // 60}:{time % 60:02}",
    "iso": lambda time: f"PT{time // 60}M{time % 60:02}.00S",
}


def read(tmp_path, rows, clock="", header="period,time,type"):
    (path := tmp_path / "log.csv").write_text(
        "\n".join([header, *(",".join(map(str, row)) + ",x" for row in rows)])
    )
    found = read_events(path, clock=GameClock.parse(filter(None, clock.split(","))))
    return sorted((int(each.period or 0), round(each.time, 3)) for each in found)


def draw(rng):
    """Returns a period's length, and records of which one is at the very start."""
    length, periods = [(720, 4), (900, 4), (1200, 3), (2700, 2)][rng.integers(4)]
    times = {
        (p, int(t))
        for p in range(1, periods + 1)
        for t in (*rng.integers(1, length, 12), length - 1)
    }
    return length, periods, sorted(times | {(1, 0)})


def shown(period, time, length, periods, direction, running):
    time += (period - 1) * length * running
    return time if direction == "up" else length * (periods if running else 1) - time


@pytest.mark.parametrize("seed", range(60))
def test_a_log_on_any_clock_reads_back_the_same_given_its_settings(tmp_path, seed):
    rng = np.random.default_rng(seed)
    length, periods, truth = draw(rng)
    direction, running, unit = rng.choice(["up", "down"]), rng.integers(2), rng.choice([*SPELLINGS])
    label = rng.choice(["{}", "Q{}", "{}H", "Period {}"])
    rows = [
        (label.format(p), SPELLINGS[unit](shown(p, t, length, periods, direction, running)))
        for p, t in truth
    ]
    rng.shuffle(rows)
    clock = f"direction={direction},length={length},periods={['restarting', 'running'][running]}"
    assert read(tmp_path, rows, clock + f",unit={unit}" * (unit in ("ms", "min"))) == truth


@pytest.mark.parametrize("seed", range(40))
def test_a_log_in_order_or_newest_first_settles_its_own_clock(tmp_path, seed):
    rng = np.random.default_rng(seed)
    length, periods, truth = draw(rng)
    clock, spell = (
        [("up", 0), ("up", 1), ("down", 0)][seed % 3],
        SPELLINGS[rng.choice(["clock", "iso"])],
    )
    rows = [(p, spell(shown(p, t, length, periods, *clock))) for p, t in truth]
    assert read(tmp_path, rows[:: rng.choice([1, -1])]) == truth


@pytest.mark.parametrize("form", [datetime.datetime.isoformat, lambda at: f"{at:%H:%M:%S}"])
def test_wall_clock_times_count_from_each_periods_start(tmp_path, form):
    *_, truth = draw(np.random.default_rng(0))
    starts = {p: KICK_OFF + datetime.timedelta(minutes=61 * p) for p, _ in truth}
    rows = [(p, form(starts[p] + datetime.timedelta(seconds=t))) for p, t in truth]
    assert read(tmp_path, rows, ",".join(f"start={form(at)}" for at in starts.values())) == truth
    with pytest.raises(InputError, match="one start for each"):
        read(tmp_path, rows, f"start={form(starts[1])}")


def test_overtime_counts_down_from_its_own_length(tmp_path):
    rows = [(p, clock) for p in range(1, 5) for clock in ("12:00", "3:00")] + [
        (5, "5:00"),
        (5, "1:00"),
    ]
    assert read(tmp_path, rows)[-3:] == [(4, 540), (5, 0), (5, 240)]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("period,time,type", [(p, f"{m}:10") for p in (1, 2) for m in (6, 4, 2)], "length=12:00"),
        ("id,time,type", [(n, f"{9 - n}:10") for n in range(8)], "direction=down, or direction=up"),
        ("period,time,type", [(1, KICK_OFF)], "wall-clock.*--event-clock=start="),
    ],
)
def test_a_clock_that_the_file_does_not_settle_is_refused_with_its_flag(
    tmp_path, header, rows, cause
):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, rows, header=header)


def test_a_clock_that_restarts_with_no_period_gets_a_notice(tmp_path, logged):
    read(tmp_path, [(f"{m}:00",) for m in [*range(10)] * 2], header="time,type")
    assert "the clock restarts, and there is no period" in logged.text


@pytest.mark.parametrize("setting", ["direction=left", "length=12", "speed=2", "start=noon"])
def test_a_bad_setting_is_refused(setting):
    with pytest.raises(InputError, match=setting.partition("=")[0]):
        GameClock.parse([setting])


def test_periods_are_numbered_however_they_are_written():
    assert [*map(parse_period, ["2H", "Q2", "2nd", "second half", "P2", "E1", "OT", "1-2"])] == [
        2,
        2,
        2,
        2,
        2,
        3,
        "OT",
        "1-2",
    ]


def test_rows_that_alone_lack_a_period_get_a_notice(tmp_path, caplog):
    read(tmp_path, [(1, 5), (2, 7)])
    assert not caplog.text
    read(tmp_path, [(1, 5), ("", 6), ("NA", 7)])
    assert "line 3: it has no period, though other rows do. Fill in all 2" in caplog.text
