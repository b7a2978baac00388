"""Parts of speech and dependency trees, from spaCy, which is the `parser` extra."""

import functools
import importlib.util
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from alignment.errors import InputError, import_extra
from alignment.preprocess.scenes import Scene

DEFAULT_PARSER = "en_core_web_sm"
INSTALL_PARSER = f"pip install 'groundlab[parser]' && python -m spacy download {DEFAULT_PARSER}"

# Universal Dependencies' parts of speech. The last is for all else.
TAGS = tuple("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN SCONJ VERB X".split())


class Syntax(NamedTuple):
    """The syntax of T words."""

    tags: Int[np.ndarray, " T"]  # Into `TAGS`.
    heads: Int[np.ndarray, " T"]  # The word that governs each one. A root has itself.
    relations: Int[np.ndarray, " T"]  # To the head, into `Parser.relations`.
    depths: Int[np.ndarray, " T"]  # Steps up to the root.


class Parser:
    """A spaCy pipeline. It remembers its parses, since fitting and aligning need the same ones."""

    def __init__(self, name: str) -> None:
        spacy = import_extra("spacy", "parser")
        try:
            self._pipeline = spacy.load(name, exclude=["ner", "lemmatizer"])
            self.relations: tuple[str, ...] = tuple(self._pipeline.get_pipe("parser").labels)
        except (OSError, KeyError, ValueError):
            raise InputError(
                f"spaCy has no pipeline with a parser by the name or at the path {name!r}. "
                f"Get one with: python -m spacy download {DEFAULT_PARSER}."
            ) from None
        self._parses: dict[str, Syntax] = {}

    def parse(self, scenes: Sequence[Scene]) -> list[Syntax]:
        """Returns the parse of each scene's words."""
        new = {s.utterance.text: s for s in scenes if s.utterance.text not in self._parses}
        for (text, scene), document in zip(
            new.items(), self._pipeline.pipe(new, batch_size=64), strict=True
        ):
            self._parses[text] = self._by_word(document, [word.start for word in scene.words])
        return [self._parses[scene.utterance.text] for scene in scenes]

    def _by_word(self, document: Any, starts: Sequence[int]) -> Syntax:
        """Gives each word the syntax of the token that it starts in."""
        owners = np.searchsorted([token.idx for token in document], starts, side="right") - 1
        word_of = {int(token): word for word, token in enumerate(owners)}
        rows = []
        for word, token in enumerate(document[int(owner)] for owner in owners):
            tag = TAGS.index(token.pos_ if token.pos_ in TAGS else "X")
            relation = self.relations.index(token.dep_) if token.dep_ in self.relations else 0
            rows.append((tag, word_of.get(token.head.i, word), relation, len([*token.ancestors])))
        return Syntax(*np.array(rows, int).reshape(-1, 4).T)


def resolve_parser(name: str) -> str:
    """Returns `name`, or for `auto`, the default pipeline if it is installed and else `none`."""
    if name != "auto":
        return name
    installed = all(map(importlib.util.find_spec, ("spacy", DEFAULT_PARSER)))
    return DEFAULT_PARSER if installed else "none"


@functools.lru_cache(maxsize=1)
def load_parser(name: str) -> Parser | None:
    """Returns the pipeline of that name or path, or `None` for `none`."""
    return None if (name := resolve_parser(name)) == "none" else Parser(name)
