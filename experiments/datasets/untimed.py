"""Published corpora whose texts and records have no times."""

from typing import ClassVar

from alignment import Alignment, Corpus, Overlap, read_hockey, read_webnlg
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published

_HOCKEY = "TurkuNLP/Turku-hockey-data2text/5bf6ee0db2e537d599b84fb4e51c3c65a967fa99"
_WEBNLG = "XinnuoXu/AggGen/df05a9d1ab99d48c9a7ff8f73d6645a2c7596d64"


class Hockey(Published):
    """Kanerva et al. (2019): Finnish ice hockey news, labelled by an expert. CC BY-NC-SA 4.0."""

    folder = "hockey"
    optional = ("test.json",)
    validation: ClassVar = tuple(f"validation-{number}" for number in range(345))
    tuned: ClassVar = {Overlap: {"model.share": 0.9}}

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFESTS / "hockey.sha256", _HOCKEY)

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        paths = (self.source() / file.path for file in self.files())
        return read_hockey(*(path for path in paths if path.exists()))


class WebNlg(Published):
    """WebNLG texts (CC BY-NC-SA 4.0), with Xu et al.'s (2021) crowd workers' labels."""

    folder = "webnlg"
    validation: ClassVar = tuple(f"validation-{number}" for number in range(0, 274, 2))
    tuned: ClassVar = {Overlap: {"model.share": 0.0}}

    def files(self) -> list[RemoteFile]:
        listed = read_manifest(MANIFESTS / "webnlg.sha256", _WEBNLG)
        return [file._replace(path=file.path.rpartition("/")[2]) for file in listed]

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return read_webnlg(self.source())
