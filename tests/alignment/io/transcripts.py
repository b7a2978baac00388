"""One made-up transcript, in the layouts of several speech services."""

import itertools
import json

SENTENCES = [(12.5, "Moss crosses, and Bello heads wide."), (15.5, "Varga wins it."), (95, "Out!")]
SEGMENTS = [
    (text, [(word, start + at / 2, start + at / 2 + 0.25) for at, word in enumerate(text.split())])
    for start, text in SENTENCES
]
WORDS = [word for _, words in SEGMENTS for word in words]
WHOLE = " ".join(text for text, _ in SEGMENTS)


def bare(word):
    return word.strip(".,!").lower()


def apart(words):
    """Yields each word, and then its punctuation with no times."""
    for word, start, end in words:
        yield word.rstrip(".,!"), start, end
        yield from [(word[-1], None, None)] * (word[-1] in ".,!")


def named(keys, words, spell=lambda time: time):
    rows = ((word, *(spell(t) for t in times if t is not None)) for word, *times in words)
    return [dict(zip(keys.split(), row, strict=False)) for row in rows]


def by_segment(make):
    return [make(text, [(bare(w), *times) for w, *times in words]) for text, words in SEGMENTS]


def protobuf(time):
    return {"seconds": int(time)} | ({"nanos": int(time % 1 * 1e9)} if time % 1 else {})


DOCUMENTS = {
    "flat": named("word start end", WORDS),
    "starts_alone": {"text": WHOLE, "tokens": named("text start", WORDS)},
    "leading_spaces": {"words": named("word start end", [(f" {w}", *t) for w, *t in WORDS])},
    "segments": {
        "segments": by_segment(lambda t, w: {"text": t, "words": named("word start end", w)})
    },
    "google": {
        "results": by_segment(
            lambda t, w: {
                "alternatives": [
                    {"transcript": t, "words": named("word startTime endTime", w, protobuf)},
                    {"transcript": "a second guess"},
                ]
            }
        )
    },
    "google_with_speakers": {
        "results": [
            {"alternatives": [{"words": named("word startOffset endOffset", w, "{}s".format)}]}
            for w in (*(words for _, words in SEGMENTS), WORDS)
        ]
    },
    "deepgram": {
        "results": {
            "channels": [
                {
                    "alternatives": [
                        {
                            "transcript": WHOLE,
                            "words": named("word start end", [(bare(w), *t) for w, *t in WORDS]),
                        }
                    ]
                }
            ]
        }
    },
    "ibm": {
        "results": by_segment(lambda t, w: {"alternatives": [{"transcript": t, "timestamps": w}]})
    },
    "rev": {
        "monologues": [
            {
                "elements": [
                    e for w in named("value ts end_ts", apart(WORDS)) for e in (w, {"value": " "})
                ]
            }
        ]
    },
    "speechmatics": {
        "results": [
            {"alternatives": [{"content": word}], "start_time": a or last, "end_time": b or last}
            for (*_, last), (word, a, b) in itertools.pairwise([[0], *apart(WORDS)])
        ]
    },
    "azure": {
        "recognizedPhrases": [
            {"offset": f"PT{start}S", "duration": "PT1S", "nBest": [{"display": text}]}
            for start, text in SENTENCES
        ]
    },
}
FILES = {name: json.dumps(document, indent=1) for name, document in DOCUMENTS.items()} | {
    "vosk": "\n".join(
        map(json.dumps, by_segment(lambda t, w: {"result": named("word start end", w), "text": t}))
    ),
    "table": "Word;In;Out\n" + "".join("{};{};{}\n".format(*word) for word in WORDS),
}
