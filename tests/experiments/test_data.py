import functools
import hashlib
import http.server
import json
import os
import shutil
import threading
import time

import pytest

from alignment import read_echoes
from experiments import UsageError, load_config
from experiments.datasets import blocks, premier_league, puddleworld, robocup
from experiments.datasets.corpora import CorpusSource
from experiments.datasets.fetching import verify
from experiments.datasets.tasks import TaskSource
from experiments.storage.folders import data_folder
from spatial import format_tasks, read_tasks
from spatial.data.archives import members
from tests.alignment.io.feeds import statsbomb
from tests.builders import blocks_files, release_files, snapshot, task, write_files

PINNED = "alanamarzoev/spatial-reasoning/fb504fbe77a0d74e460af421d23bf06f5ff1e5ca/data"


def load(config, **data):
    source = CorpusSource if config.startswith("align") else TaskSource
    return source.from_config(load_config(config, {f"data.{k}": v for k, v in data.items()})).load()


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("GROUNDLAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("GROUNDLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "data"


@pytest.fixture
def served(tmp_path):
    return tmp_path / "served" / PINNED


@pytest.fixture
def asked():
    """The path and the time of each request."""
    return []


@pytest.fixture
def mishaps():
    """What the server does in place of answering, once for each path."""
    return {}


@pytest.fixture
def fetch(groundlab, tmp_path, monkeypatch, asked, mishaps):
    """Runs `data fetch` against a server on 127.0.0.1, which drops its first connection."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not first.acquire(blocking=False):
                asked.append((name := self.path.partition("/data/")[2], time.monotonic()))
                mishaps.pop(name, http.server.SimpleHTTPRequestHandler.do_GET)(self)

        def log_message(self, *args):
            pass

    first = threading.Lock()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirror = f"--mirror=http://127.0.0.1:{server.server_port}/"
        yield lambda name="puddleworld", **more: groundlab("data", "fetch", name, mirror, **more)
        server.shutdown()


@pytest.fixture
def miniature(tmp_path, monkeypatch, served):
    """Pins a synthetic miniature in place of the release, and serves it."""
    files, manifest = release_files(), tmp_path / "manifest"
    manifest.write_text(
        "".join(f"{hashlib.sha256(c).hexdigest()}  {p}\n" for p, c in files.items())
    )
    monkeypatch.setattr(puddleworld, "MANIFEST", manifest)
    write_files(served, files)


@pytest.mark.usefixtures("miniature")
def test_fetch_shows_progress_retries_and_then_only_verifies(groundlab, fetch, data, served):
    def status():
        listing = json.loads(groundlab("data", "list", "--json").out)
        return listing["data_sets"]["puddleworld"]["status"]

    assert status() == "missing"
    assert "8/8" in fetch().err
    assert (status(), [path.name for path in data.iterdir()]) == ("present", ["puddleworld"])
    assert dict(members(data / "puddleworld", ".p")) == release_files()

    shutil.rmtree(served)
    assert "passes its checks" in fetch().err
    (data / "puddleworld" / "local.p").write_bytes(b"changed")
    assert "its local.p is missing or fails" in fetch(status=2).err


@pytest.mark.usefixtures("miniature")
@pytest.mark.parametrize(("damage", "cause"), [(b"other", "pinned checksum"), (None, "404")])
def test_a_failed_fetch_installs_nothing_and_the_next_gets_only_the_rest(
    fetch, asked, data, served, damage, cause
):
    path = served / "global" / "20.p"
    path.write_bytes(damage) if damage else path.unlink()
    message = fetch(status=2).err
    assert "global/20.p" in message
    assert cause in message
    assert list(data.iterdir()) == []

    write_files(served, release_files())
    before = {name for name, _ in asked}
    asked.clear()
    fetch()
    assert {name for name, _ in asked} & before == {"global/20.p"}
    assert dict(members(data / "puddleworld", ".p")) == release_files()


@pytest.mark.usefixtures("miniature")
def test_fetch_waits_as_told_gets_a_cut_file_again_and_follows_the_umask(
    fetch, asked, mishaps, data
):
    def answer(status, **headers):
        def respond(handler):
            handler.send_response(status)
            for name, value in headers.items():
                handler.send_header(name.replace("_", "-"), value)
            handler.end_headers()

        return respond

    mishaps |= {
        "local.p": answer(429, Retry_After="1"),
        "global.p": answer(200, Content_Length="9"),
    }
    before = os.umask(0o027)
    try:
        fetch()
    finally:
        os.umask(before)
    first, second = (when for name, when in asked if name == "local.p")
    assert second - first >= 1
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in data.rglob("*")}
    assert modes == {(True, 0o750), (False, 0o640)}


def test_the_pinned_checksums_are_those_of_the_release(puddleworld_source, fetch, data, served):
    files = dict(members(puddleworld_source, ".p"))
    prefix = next(p for p in files if p.endswith("local.p")).removesuffix("local.p")
    write_files(served, {path.removeprefix(prefix): contents for path, contents in files.items()})
    fetch()
    assert len(list(data.rglob("*.p"))) == 402


@pytest.mark.parametrize("place", ["puddleworld/any-name", "puddleworld"])
def test_an_archive_is_found_in_or_beside_the_folder(data, tmp_path, place):
    shutil.make_archive(data / place, "zip", write_files(tmp_path / "files", release_files()))
    assert len(puddleworld.PuddleWorld().load_tasks()["test"]) == 2


def test_the_cache_is_used_until_it_is_damaged_or_the_data_changes(data, tmp_path, monkeypatch):
    write_files(data / "puddleworld", release_files())
    before, reads, read = snapshot(data), [], puddleworld.read_puddleworld
    monkeypatch.setattr(puddleworld, "read_puddleworld", lambda path: reads.append(1) or read(path))
    first = puddleworld.PuddleWorld().load_tasks()
    assert (puddleworld.PuddleWorld().load_tasks(), len(reads), snapshot(data)) == (
        first,
        1,
        before,
    )

    (cache,) = (tmp_path / "cache").iterdir()
    cache.write_text("{")
    assert (puddleworld.PuddleWorld().load_tasks(), len(reads)) == (first, 2)

    changed = release_files()["local.p"].replace(b"below star", b"under star")
    (data / "puddleworld" / "local.p").write_bytes(changed)
    assert puddleworld.PuddleWorld().load_tasks()["train"][0].instruction == "under star"


def test_export_writes_task_files_and_spares_other_ones(groundlab, data, tmp_path):
    write_files(data / "puddleworld", release_files())
    words = ("data", "export", "puddleworld", "--output", tmp_path / "out")
    groundlab(*words)
    assert {
        p.stem: read_tasks(p) for p in (tmp_path / "out").iterdir()
    } == puddleworld.PuddleWorld().load_tasks()
    (tmp_path / "out" / "test.jsonl").write_text("mine")
    assert "other contents" in groundlab(*words, status=2).err


def test_a_final_run_trains_on_validation_but_never_on_test(data):
    write_files(data / "puddleworld", release_files())
    splits = load("puddle_rl", subset="global", hold_out=False)
    assert {name: [each.map for each in tasks] for name, tasks in splits.items()} == {
        "train": ["global-1", "global-7"],
        "validation": [],
        "test": ["global-20"],
    }


def test_generated_splits_share_no_map():
    splits = load("puddle_rl", name="generated", maps=4)
    maps = [{(each.terrain, each.objects) for each in tasks} for tasks in splits.values()]
    assert ([len(each) for each in maps], len(set.union(*maps))) == ([4, 1, 1], 6)


def test_a_subset_that_matches_no_task_is_refused(tmp_path):
    (tmp_path / "t").write_text(format_tasks([task()]))
    with pytest.raises(UsageError, match=r"data\.subset=combined"):
        load("puddle_rl", subset="local", train=tmp_path / "t")


def test_robocup_is_fetched_by_its_pinned_checksums(robocup_source, fetch, data, tmp_path):
    files = {
        file.source: (robocup_source / file.path).read_bytes() for file in robocup.RoboCup().files()
    }
    write_files(tmp_path / "served", files)
    fetch(name="robocup_stitched")
    assert len(load("align_joint", name="robocup_stitched")[0].utterances) == 1182


def test_blocks_is_fetched_only_if_it_matches_its_checksums(fetch, data, tmp_path, monkeypatch):
    files = blocks_files()
    write_files(
        tmp_path / "served", {file.source: files[file.path] for file in blocks.Blocks().files()}
    )
    assert "pinned checksum" in fetch(name="blocks", status=2).err

    lines = [f"{hashlib.sha256(contents).hexdigest()}  {path}" for path, contents in files.items()]
    (tmp_path / "blocks.sha256").write_text("\n".join(lines))
    monkeypatch.setattr(blocks, "MANIFESTS", tmp_path)
    fetch(name="blocks")
    assert [len(tasks) for tasks in load("blocks_rl").values()] == [6, 6, 6]


def test_a_limit_keeps_nested_random_samples_of_the_training_tasks(task_files):
    def kept(limit, seed=0):
        splits = load("puddle_rl", limit=limit, seed=seed, **task_files)
        assert len(splits["validation"]) == 10
        return {task.id for task in splits["train"]}

    assert [len(kept(limit)) for limit in (5, 20, 99, 0)] == [5, 20, 40, 40]
    assert kept(5) < kept(20)
    assert kept(5) != kept(5, seed=1)


@pytest.fixture
def one_match(tmp_path, monkeypatch):
    """Pins and serves a synthetic match in place of the twelve."""
    transcript = json.dumps({"segments": {"0": [11, 12, "Moss crosses."]}}).encode()
    row = f"7,1,v1,Rovers 1 - 0 County,{hashlib.sha256(transcript).hexdigest()}"
    label = {"id": "7-1-0000", "fragments": [{"start": 0, "end": 12, "events": ["cross"]}]}
    for name, text in (
        ("HALVES", f"game,period,whisper,folder,sha256\n{row}"),
        ("GOLD", json.dumps(label)),
    ):
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(premier_league, name, tmp_path / name)
    contents = [transcript, *(text.encode() for text in statsbomb())]
    files = dict(
        zip((file.source for file in premier_league.PremierLeague().files()), contents, strict=True)
    )
    write_files(tmp_path / "served", files)
    return [tmp_path / "served" / source for source in files]


def test_premier_league_shows_the_terms_and_fetches_only_what_is_missing(fetch, data, one_match):
    pytest.importorskip("kloppy", reason="needs the feeds extra: run `make install`")
    assert "forbid redistribution" in fetch(name="premier_league").err
    shutil.rmtree(data / "premier_league" / "events")
    with pytest.raises(UsageError, match="data fetch premier_league"):
        premier_league.PremierLeague().load_corpus()
    one_match[0].unlink()
    fetch(name="premier_league")
    corpus, gold = premier_league.PremierLeague().load_corpus()
    assert (corpus.events[0].game, gold[0].events) == ("7", (corpus.events[0].id,))


def test_a_feed_that_lacks_a_labelled_event_is_not_kept(fetch, data, one_match):
    one_match[1].write_text(one_match[1].read_text().replace('"id": "cross"', '"id": "new"'))
    assert "lacks labelled events" in fetch(name="premier_league", status=2).err
    assert list(data.iterdir()) == []


def test_the_real_transcripts_give_the_utterances_that_were_labelled():
    folder = data_folder() / "premier_league"
    if not (folder / "asr").is_dir():
        pytest.skip("needs the transcripts: run `groundlab data fetch premier_league`")
    verify(premier_league.PremierLeague().files(), folder)
    paths = sorted((folder / "asr").glob("*.json"))
    said = [u for path in paths for u in read_echoes(path, *path.stem.split("_"))]
    lengths = {utterance.id: len(utterance.text) for utterance in said}
    gold = [json.loads(line) for line in premier_league.GOLD.read_text().splitlines()]
    assert (len(said), len(gold)) == (13_563, 1_061)
    assert all(f["end"] <= lengths[line["id"]] for line in gold for f in line["fragments"])


@pytest.mark.slow
def test_the_real_feeds_give_the_benchmarks_events():
    pytest.importorskip("kloppy", reason="needs the feeds extra: run `make install`")
    if premier_league.PremierLeague().locate() is None:
        pytest.skip("needs StatsBomb's events: run `groundlab data fetch premier_league`")
    corpus, gold = premier_league.PremierLeague().load_corpus()
    assert len(corpus.events) == 18_942
    assert {id for each in gold for id in each.events} <= {event.id for event in corpus.events}


def test_an_exported_corpus_reads_back_as_a_users_own_files(groundlab, tmp_path):
    groundlab("data", "export", "simulated", "--output", tmp_path)
    files = {path.stem: str(path) for path in tmp_path.iterdir()}
    (ours, labels), (theirs, gold) = load("align_joint"), load("align_joint", **files)
    assert (ours.utterances, ours.events, labels) == (theirs.utterances, theirs.events, gold)
