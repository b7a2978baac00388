"""Serves the page and its questions, to whoever has the printed address and nobody else."""

import inspect
import json
import logging
import secrets
import socket
from collections.abc import Callable
from typing import Any

import flask
import msgspec
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from experiments.analysis.inspection import as_json
from experiments.errors import UsageError, mistakes
from experiments.tools.explore.agent import AgentView
from experiments.tools.explore.aligner import AlignerView
from experiments.tools.explore.labels import LabelsFile
from experiments.tools.explore.runs import Runs
from experiments.tools.explore.scores import ScoresView

HOST = "127.0.0.1"

_LOG = logging.getLogger(__name__)
_LONGEST_REQUEST = 2**22
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"  # So the browser refuses any text as HTML.
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def listen(runs: Runs, labels: LabelsFile, port: int = 0) -> tuple[BaseWSGIServer, str]:
    """Returns a server on `port` or else a free one, not yet serving, and its secret address."""
    try:
        bound = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"The port {port} cannot be used ({error}). Choose another, or leave --port out."
        ) from None
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # Or it logs every request.
    with bound:
        port, token = bound.getsockname()[1], secrets.token_hex(24)
        app = create_app(runs, labels, port, token)
        server = make_server(HOST, port, app, threaded=True, fd=bound.fileno())
    return server, f"http://{HOST}:{port}/?token={token}"


def create_app(runs: Runs, labels: LabelsFile, port: int, token: str) -> flask.Flask:
    """Returns the page at `/`. `POST /api/NAME` calls a view with a JSON object's arguments."""
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _LONGEST_REQUEST
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}

    @app.before_request
    def refuse_others() -> None:
        """Any site may send requests here, and one that rebinds its name could read the answers."""
        host, origin = map(flask.request.headers.get, ("Host", "Origin"))
        if host not in hosts or origin not in (None, f"http://{host}"):
            flask.abort(403, f"This server answers only its own page, http://{HOST}:{port}/.")

    @app.before_request
    def require_token() -> None:
        """Any user of the machine can connect. A cookie would go to their ports as well."""
        given = flask.request.args.get("token", "").encode()
        if flask.request.endpoint != "static" and not secrets.compare_digest(given, token.encode()):
            flask.abort(403, "Open the whole address that `groundlab explore` printed last.")

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    app.register_error_handler(Exception, _explain)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    agent, aligner = AgentView(runs), AlignerView(runs, labels)
    scores = ScoresView(runs, agent)
    for method in (
        runs.describe,
        *(agent.example, agent.answer, agent.explanation, agent.tasks, agent.task),
        *(aligner.periods, aligner.match, aligner.utterance, aligner.correct),
        *(scores.scores, scores.learned),
    ):
        name = method.__name__
        app.add_url_rule(f"/api/{name}", name, _endpoint(method), methods=["POST"])
    return app


def _endpoint(method: Callable[..., Any]) -> Callable[[], flask.Response]:
    """Returns a view function that checks a request against the annotations of `method`."""
    fields: list[Any] = [
        (name, each.annotation, *([] if each.default is each.empty else [each.default]))
        for name, each in inspect.signature(method).parameters.items()
    ]
    arguments = msgspec.defstruct("Arguments", fields)

    def respond() -> flask.Response:
        try:
            given = msgspec.convert(flask.request.get_json(), arguments)
        except msgspec.ValidationError as error:
            flask.abort(400, f"{error}.")
        return _json(method(**msgspec.structs.asdict(given)), 200)

    return respond


def _explain(error: Exception) -> flask.Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.description}, error.code or 500)
    if isinstance(error, (*mistakes(), OSError)):
        return _json({"error": str(error)}, 400)
    _LOG.error("%s failed.", flask.request.path, exc_info=error)  # Perhaps in a user's component.
    return _json({"error": f"{type(error).__name__}: {error}. The terminal has more."}, 500)


def _json(value: Any, status: int) -> flask.Response:
    text = json.dumps(as_json(value), default=str)
    return flask.Response(text, status, mimetype="application/json")
