import collections
import pickle
import shutil
import tarfile
import zipfile

import jax
import numpy as np
import pytest

from spatial import InputError, Task, read_puddleworld, value_iteration
from spatial.data.archives import load_arrays, members
from spatial.data.encoding import encode_worlds
from tests.builders import release_files, write_files


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar"])
def test_a_folder_a_zip_and_a_tar_give_the_verified_tasks(tmp_path, form):
    source = write_files(tmp_path / "top" / "data", release_files()).parent
    if form != "folder":
        source = shutil.make_archive(tmp_path / "release", form, source)
    splits = read_puddleworld(source)
    assert {name: [task.id for task in tasks] for name, tasks in splits.items()} == {
        "train": ["local-1-0", "global-1-0"],
        "validation": ["local-7-0", "global-7-0"],
        "test": ["local-20-0", "global-20-0"],
    }
    objects = (("star", 0, 2), ("horse", 1, 0))
    expected = Task("local-1-0", (".~.", "..."), objects, "below star", (1, 2), "local-1", "local")
    assert splits["train"][0] == expected


@pytest.mark.parametrize("name", ["../local.p", "/local.p", "a/../../notes", "..\\local.p"])
def test_an_archive_whose_paths_leave_its_folder_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="leads out of its folder"):
            read_puddleworld(path)


def test_a_pickle_that_asks_for_a_function_is_refused_unrun(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return (tmp_path / "made").mkdir, ()

    write_files(tmp_path, release_files() | {"local.p": pickle.dumps(MakesFolder())})
    with pytest.raises(InputError, match=r"local\.p .* which is refused"):
        read_puddleworld(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("path", "contents", "cause"),
    [
        ("global.p", None, "has no global.p"),
        ("local/7.p", None, "has no local/7.p"),
        ("local/7.p", b"\x80\x03}", "local/7.p is not a pickle of arrays"),
        ("local/7.p", pickle.dumps([1]), "local/7.p is not laid out"),
        ("old/local.p", pickle.dumps({}), "two different versions of local.p"),
    ],
)
def test_an_incomplete_or_damaged_release_names_the_file(tmp_path, path, contents, cause):
    files = release_files() | {path: contents}
    with pytest.raises(InputError, match=cause):
        read_puddleworld(write_files(tmp_path, {p: c for p, c in files.items() if c}))


def test_a_damaged_archive_is_named(tmp_path):
    (tmp_path / "a.zip").write_bytes(b"not an archive")
    with pytest.raises(InputError, match=r"a\.zip cannot be read"):
        read_puddleworld(tmp_path / "a.zip")


@pytest.fixture(scope="module")
def real(puddleworld_source):
    return read_puddleworld(puddleworld_source)


def test_the_release_has_the_papers_counts_and_no_map_in_two_splits(real):
    train = collections.Counter(task.group for task in real["train"] + real["validation"])
    assert train == {"local": 1566, "global": 1071}
    assert collections.Counter(task.group for task in real["test"]) == {"local": 399, "global": 272}
    maps = [{task.map for task in tasks} for tasks in real.values()]
    assert sum(map(len, maps)) == len(set.union(*maps))


def test_value_iteration_reproduces_every_stored_value_map(real, puddleworld_source):
    tasks = [task for split in real.values() for task in split]
    wanted, stored = {task.map for task in tasks}, {}
    for path, contents in members(puddleworld_source, ".p"):
        if (name := "-".join(path.removesuffix(".p").split("/")[-2:])) in wanted:
            release = load_arrays(contents, path)
            stored[name] = dict(zip(map(tuple, release["goals"]), release["values"], strict=True))
    ours = jax.jit(jax.vmap(value_iteration))(encode_worlds(tasks))
    assert len(ours) == 3308
    np.testing.assert_allclose(ours, [stored[task.map][task.goal] for task in tasks], atol=1e-5)
