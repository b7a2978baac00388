"""Small corpora that several test modules use."""

from alignment import Corpus, Utterance
from alignment.io.records import parse_event
from alignment.preprocess.scenes import build_scenes


def event(id="e", time=0, **fields):
    return parse_event({"id": id, "time": time, **fields}, 0, "")


def said(text, start=0, end=None, id="u", **place):
    return Utterance(id, text, start, start if end is None else end, **place)


def scene(text, *events, **settings):
    return build_scenes(Corpus([said(text)], events), **settings)[0]


def spans(text, alignment):
    return [(text[start:end], *events) for start, end, events, _ in alignment.fragments]
