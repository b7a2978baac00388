import concurrent.futures
import csv
import os
import stat

import pytest

from experiments.cli.output import write_records
from experiments.storage.files import write_text


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o600), (0o077, 0o664)])
def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(tmp_path, umask, mode):
    path, before = tmp_path / "file", os.umask(umask)
    try:
        write_text(path, "old")
        assert stat.S_IMODE(path.stat().st_mode) == 0o666 & ~umask
        path.chmod(mode)
        write_text(path, "new")
    finally:
        os.umask(before)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_the_next_write_clears_away_what_a_killed_one_left(tmp_path):
    for name in (".a[1].123.partial", ".other.123.partial"):
        (tmp_path / name).touch()
    write_text(tmp_path / "a[1]", "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".other.123.partial", "a[1]"]


def test_writers_of_one_file_do_not_fail_each_other(tmp_path):
    texts = [str(number) * 1000 for number in range(100)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(write_text, [tmp_path / "file"] * 100, texts))
    assert [path.read_text() in texts for path in tmp_path.iterdir()] == [True]


def test_a_tables_header_is_never_a_formula(tmp_path):
    write_records(tmp_path / "x.csv", [{"=2+2": "=3", "id": -1}])
    rows = csv.reader((tmp_path / "x.csv").read_text().splitlines())
    assert [*rows] == [["'=2+2", "id"], ["'=3", "-1"]]
