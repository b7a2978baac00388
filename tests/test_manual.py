"""The manual's examples run, and its generated pages and its site are up to date."""

import functools
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from experiments import config
from experiments.cli import main
from experiments.cli.arguments import parse
from experiments.datasets.generated import Generated, Simulated
from experiments.sweeps import launching

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
GUIDES = re.findall(
    r"- (\S+\.md)", re.search(r"(?s)Guides:(.*?)Reference:", (ROOT / "mkdocs.yml").read_text())[1]
)
# These need a network, a GPU or a cluster. Other tests run each against a stand-in.
ONLY_PARSED = re.compile(r"data fetch|doctor|--coordinator|--slurm\.|log\.to=")
NOT_OURS = ("make", "pip", "ssh")
TOY = {"model.channels": (3,), "model.members": 1, "model.depth": 1, "model.iterations": 2}
TOY |= {"data.maps": 4, "data.games": 2, "data.minutes": 2, "train.episodes_per_epoch": 8}


@pytest.fixture
def toy_size(tmp_path, monkeypatch):
    """Makes each built-in config small, and its data synthetic."""

    def read_small(name):
        fields = read(name)
        if name not in config.builtin_configs():
            return fields
        usual = config.flatten(config.resolve(fields))
        small = TOY | {"data.name": "simulated" if fields["system"] == "alignment" else "generated"}
        return fields | {name: value for name, value in small.items() if name in usual}

    read = config.read_config
    for module in (config, launching):
        monkeypatch.setattr(module, "read_config", read_small)
    for dataset, small in ((Generated, {"maps": 4}), (Simulated, {"games": 2, "minutes": 2})):
        monkeypatch.setattr(dataset, "__init__", functools.partialmethod(dataset.__init__, **small))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def run_command(line):
    words = [word for word in shlex.split(line, comments=True) if word != "&"]
    if words[0] == "python":
        subprocess.run([sys.executable, *words[1:]], check=True, capture_output=True)
    elif words[0] not in NOT_OURS:
        assert words[0] == "groundlab"
        parse(words[1:])
        if not ONLY_PARSED.search(line):
            assert main(words[1:]) == ("status 1" in line), line


@pytest.mark.slow
@pytest.mark.usefixtures("toy_size")
def test_the_readme_and_the_guides_run_in_order(monkeypatch):
    for extra in ("flask", "optuna", "safetensors", "submitit"):
        pytest.importorskip(extra, reason="needs every extra: run `make install`")
    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", lambda s: s.server_close())
    for page in (ROOT / "README.md", *(DOCS / name for name in GUIDES)):
        names = {"__name__": __name__}
        for kind, code in re.findall(r"(?sm)^```(\w*)\n(.*?)^```", page.read_text("utf-8")):
            if kind == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    run_command(line)
            elif named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code)
            else:
                exec(compile(code, page.name, "exec"), names)


@pytest.mark.slow
@pytest.mark.usefixtures("toy_size")
def test_the_tutorial_runs(capsys):
    script = (DOCS / "tutorial.py").read_text()
    Path("tutorial.py").write_text(script.replace('"data.maps": 150', '"data.maps": 4'))
    runpy.run_path("tutorial.py", run_name="__main__")
    assert "Difference in accuracy from Planner" in capsys.readouterr().out
    assert Path("runs/tutorial/curves.pdf").exists()


def test_the_generated_pages_are_up_to_date():
    for extra in ("gymnasium", "gymnax"):
        pytest.importorskip(extra, reason="needs every extra: run `make install`")
    from experiments.cli.reference import write_pages  # noqa: PLC0415

    stale = [path for path, page in write_pages(DOCS).items() if path.read_text("utf-8") != page]
    assert not stale, "Run `make docs`."


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link(tmp_path):
    pytest.importorskip("mkdocs", reason="needs the docs extra")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", f"--site-dir={tmp_path}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
