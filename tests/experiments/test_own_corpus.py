"""`align` and `data check` on a user's files."""

import csv
import json

import pytest

from experiments.datasets.catalog import find_dataset
from tests.alignment.io.test_real_files import FOLDER

OVERLAP = {"model.name": "overlap"}


def write(folder, said, logged):
    for name, text in (("utterances", said), ("events", logged)):
        (folder / f"{name}.csv").write_text(text)
    return [f"--{name}={folder / name}.csv" for name in ("utterances", "events")]


def test_check_shows_how_each_file_was_read(groundlab):
    flags = [f"--{name}={FOLDER / 'period_labels' / name}.csv" for name in ("utterances", "events")]
    report = json.loads(groundlab("data", "check", *flags, "--json").out)
    assert (report["with_candidates"], report["faults"]) == (14, [])
    assert report["events"]["columns"]["matchPeriod"] == "period"
    assert report["events"]["periods"][1] == {
        "game": "",
        "period": "2",
        "count": 7,
        "from": 128,
        "to": 2461,
    }
    text = groundlab("data", "check", *flags).out
    assert "periods=running" in text
    assert "14 of 14 utterances have candidates" in text


def test_a_flag_sets_the_clock(groundlab):
    flag = f"--utterances={FOLDER / 'word_times_in_ms' / 'utterances.tsv'}"
    report = json.loads(groundlab("data", "check", flag, "--utterance-clock=unit=ms", "--json").out)
    (row,) = report["utterances"]["first_rows"]
    assert (row["start"], row["end"], row["text"][:17]) == (0.42, 5.86, "Kit Varga wins it")


@pytest.mark.parametrize(
    ("header", "step", "cause"),
    [("player", 1000, "Set the unit"), ("who", 1, "set names.attributes")],
)
def test_align_says_why_it_found_little(groundlab, tmp_path, header, step, cause):
    said = "start,text\n" + "".join(f"{n * step},Moss again\n" for n in range(9))
    flags = write(tmp_path, said, f"time,{header}\n" + "".join(f"{n},Moss\n" for n in range(9)))
    assert cause in groundlab("align", *flags, config={"model.name": "nearest"}).err


def test_files_with_no_times_are_aligned_by_game_and_written_as_csv(groundlab, tmp_path):
    flags = write(
        tmp_path,
        "game,id,text\na,=u,Moss scored\nb,v,Moss scored\nb,w,Rain fell\n",
        "game,id,player,clock\na,1,Jo Moss,\na,2,Ade Bello,3.10\nb,3,Jo Moss,\n",
    )
    groundlab("align", *flags, f"--output={tmp_path / 'out.csv'}", config=OVERLAP)
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["id"], row["text"], row["event"]) for row in rows] == [
        ("'=u", "Moss scored", "1"),
        ("v", "Moss scored", "3"),
        ("w", "", ""),
    ]


def test_an_unknown_time_column_is_not_taken_for_no_clock(groundlab, tmp_path):
    flags = write(tmp_path, "Zeit,text\n5,Moss\n", "time,player\n4,Moss\n")
    assert "--utterance-columns=start=HEADER" in groundlab("align", *flags, status=2).err
    found = groundlab("align", *flags, "--utterance-clock=direction=none", config=OVERLAP).out
    assert json.loads(found)["fragments"][0]["events"] == [0]


@pytest.mark.slow
def test_suggestions_become_labels_that_are_kept_and_left_out_of_scores(groundlab, files, tmp_path):
    flags = [f"--{name}={path}" for name, path in files.items()]
    chosen = [
        json.loads(line)["id"]
        for line in groundlab("align", *flags, "--suggest=20").out.splitlines()
    ]
    gold = {each["id"]: each for each in map(json.loads, files["gold"].read_text().splitlines())}
    (labels := tmp_path / "labels").write_text("\n".join(json.dumps(gold[name]) for name in chosen))
    groundlab(
        "align",
        *flags,
        f"--labels={labels}",
        f"--workdir={tmp_path / 'run'}",
        f"--output={tmp_path / 'out'}",
    )

    found = {
        each["id"]: each["fragments"]
        for each in map(json.loads, (tmp_path / "out").read_text().splitlines())
    }
    for name in chosen:
        assert found[name] == [each | {"confidence": 1} for each in gold[name]["fragments"]]
    scores = json.loads(groundlab("eval", tmp_path / "run", "--json", "--by=game").out)
    assert (scores["count"], scores["learned_from_labels"]) == (len(gold) - 20, True)
    assert scores["utterance"]["f1"] > 0.7
    assert scores["calibration_error"] < 0.2
    assert sum(game["count"] for game in scores["by"]["game"].values()) == scores["count"]


@pytest.mark.parametrize(("name", "labelled"), [("hockey", "validation-"), ("webnlg", "test-")])
def test_the_untimed_data_sets_label_only_their_own_events(name, labelled):
    if not (dataset := find_dataset(name)).locate():
        pytest.skip(f"needs {name}: run `groundlab data fetch {name}`")
    corpus, gold = dataset.load_corpus()
    games, logged = (
        {u.id: u.game for u in corpus.utterances},
        {(e.game, e.id) for e in corpus.events},
    )
    assert {(games[each.id], event) for each in gold for event in each.events} <= logged
    assert {games[each.id] for each in gold if "validation" in each.id} <= set(dataset.validation)
    assert sum(each.id.startswith(labelled) for each in gold) >= 137
