"""Serves `groundlab explore`, and drives its page in Chromium or its server over HTTP."""

import dataclasses
import http.client
import json
import shutil
import threading
import urllib.parse
from pathlib import Path

import pytest

from alignment import format_records, simulate
from spatial.drawing import greedy_path
from tests.experiments.test_formats import STORED

SCRIPT = "<script>document.title='run'</script><img src=x>"
TIP = """arrow => {
    const {x, width} = arrow.getBBox(), {matrix} = arrow.transform.baseVal.consolidate();
    const tip = new DOMPoint(x + width, 0).matrixTransform(matrix);
    return [tip.y, tip.x];
}"""
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
).split()


@pytest.fixture
def explore(groundlab, monkeypatch, tmp_path):
    """Runs the command, which serves from a thread until the test ends, and returns its address."""
    pytest.importorskip("flask", reason="needs the explore extra")
    from werkzeug.serving import BaseWSGIServer  # noqa: PLC0415

    servers, serve = [], BaseWSGIServer.serve_forever

    def in_background(server):
        servers.append(server)
        threading.Thread(target=serve, args=(server, 0.01)).start()

    monkeypatch.setattr(BaseWSGIServer, "serve_forever", in_background)
    monkeypatch.chdir(tmp_path)
    yield lambda *words, **more: groundlab("explore", *words, **more)
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the test extra")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """Afterwards, checks that no text became an element, and that no script failed."""
    with browser.new_page(viewport={"width": 1366, "height": 650}) as page:
        errors = []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        yield page
        assert (errors, page.title()) == ([], "groundlab explore")


def settle(page):
    """Waits until the page has all its answers."""
    page.locator("body:has(main):not(:has([aria-busy=true]))").wait_for()
    assert page.locator("body script, body img").count() == 0


def visit(page, printed):
    page.goto(printed.out.strip())
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def select(page, label, option):
    page.get_by_label(label, exact=True).select_option(option)
    settle(page)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def send(printed, name, body=None, query=None, **headers):
    """Returns the status and the JSON of an answer from the server that printed its address."""
    address = urllib.parse.urlsplit(printed.out.strip())
    connection = http.client.HTTPConnection(address.netloc)
    headers = {"Content-Type": "application/json"} | headers
    connection.request(
        "POST",
        f"/api/{name}?{address.query if query is None else query}",
        json.dumps(body or {}),
        headers,
    )
    with connection.getresponse() as response:
        return response.status, json.load(response)


def records(path):
    return [*map(json.loads, Path(path).read_text("utf-8").splitlines())]


def drawn(page, selector, pane=0):
    """Returns the cell of each such box on a pane's map."""
    boxes = page.locator(".map").nth(pane).locator(selector).all()
    return [tuple(int(float(box.get_attribute(axis))) for axis in "yx") for box in boxes]


def assert_shows(page, agent, task, start=None, pane=0):
    """The pane has the goal, the path and the values that the library gives."""
    (expected,) = agent.predict([task])
    assert drawn(page, ".predicted", pane) == [expected.goal]
    points = page.locator(".map .path").nth(pane).get_attribute("points").split()
    assert points == [f"{c + 0.5},{r + 0.5}" for r, c in greedy_path(task, expected, start)]
    titles = page.locator(".values").nth(pane).locator("title").all_text_contents()
    values = [float(title.partition(": ")[2]) for title in titles]
    assert values == pytest.approx(expected.values.ravel().tolist(), abs=1e-3)


@pytest.fixture
def match(tmp_path):
    """The stored joint aligner, on a short match in files. The first utterance has a script."""
    corpus, gold = simulate(games=1, minutes=2)
    first, *rest = corpus.utterances
    said = [dataclasses.replace(first, text=f"{first.text} {SCRIPT}"), *rest]
    tagged = [
        dataclasses.replace(each, attributes={**each.attributes, "note": (SCRIPT,)})
        for each in corpus.events
    ]
    run = shutil.copytree(STORED / "joint", tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    for name, items in {"utterances": said, "events": tagged, "gold": gold}.items():
        (tmp_path / name).write_text(format_records(items))
        config["data"][name] = str(tmp_path / name)
    (run / "config.json").write_text(json.dumps(config))
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"data_checksums": {}}))
    return run, said, tagged
