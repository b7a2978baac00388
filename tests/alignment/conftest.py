import logging

import pytest


@pytest.fixture
def logged(caplog, monkeypatch):
    """The library's notices, even after a command has sent them to standard error."""
    monkeypatch.setattr(logging.getLogger("alignment"), "handlers", [caplog.handler])
    return caplog
