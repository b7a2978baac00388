import gzip

import pytest

from spatial import InputError, read_blocks
from tests.builders import blocks_files, write_files


def test_a_move_becomes_a_task_for_each_of_its_instructions(tmp_path):
    tasks = read_blocks(write_files(tmp_path, blocks_files()))["test"]
    assert [(task.map, task.step) for task in tasks] == [
        (name, step) for name in ("test-0", "test-1") for step in (0, 0, 1)
    ]
    first = tasks[0]
    assert (first.shape, first.instruction) == ((13, 13), "bmw touch ups.")
    assert first.objects == (("adidas", 0, 0), ("bmw", 8, 9))
    assert (first.agent, first.goal) == ((8, 9), (0, 1))
    assert (tasks[-1].objects, tasks[-1].goal) == ((("1", 0, 0), ("2", 0, 1)), (12, 6))


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"plain", "cannot be read"), (gzip.compress(b"{}", mtime=0), "line 1: not a")],
)
def test_a_damaged_file_is_named(tmp_path, contents, message):
    with pytest.raises(InputError, match=rf"devset\.json\.gz.* {message}"):
        read_blocks(write_files(tmp_path, blocks_files() | {"devset.json.gz": contents}))


def test_the_published_data_has_the_published_counts(blocks_source):
    splits = read_blocks(blocks_source)
    assert [len(tasks) for tasks in splits.values()] == [11_871, 1_719, 3_177]
    assert all(task.agent in {(r, c) for _, r, c in task.objects} for task in splits["test"])
