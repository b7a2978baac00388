"""Ways in which people type any instruction: tersely, or with a slip that they then mend.

Each is a change to the words that keeps their meaning. The words themselves are in phrases.toml.
"""

from collections.abc import Callable

from spatial.data.grammar.wording import Wording


def terse(words: list[str], wording: Wording) -> list[str]:
    """Leaves out little words, and shortens others: "2 lft of hrse"."""
    short, share = wording.table("short"), wording.uniform(0.2, 0.9)

    def shorten(word: str) -> str:
        return wording.expand(short[word]) if word in short and wording.flip(share) else word

    kept = [word for word in words if word not in wording.table("omitted") or wording.flip(0.1)]
    return " ".join(map(shorten, kept)).split() or words


def repaired(words: list[str], wording: Wording) -> list[str]:
    """Says a wrong word, and then the right one with some of its context: "left, no, right"."""
    classes = {word: each for each in map(str.split, wording.table("confused")) for word in each}
    if not (places := [at for at, word in enumerate(words) if word in classes]):
        return words
    right = words[at := wording.choice(places)]
    wrong = wording.choice([word for word in classes[right] if word != right])
    slipped = [*words[:at], wrong, *words[at + 1 :]]
    first = wording.choice([0, *(max(0, at - back) for back in (0, 0, 1, 1, 1, 2, 3))])
    last = wording.choice([len(words), at + 1, at + 1, at + 2, at + 3])
    repair = " ".join(words[first:last])
    if sum(classes[words[each]] == classes[right] for each in places) > 1 or wording.flip(0.3):
        said = wording.say("mended", x=" ".join(slipped[:last]), y=repair)
        return said.split() + words[last:]
    # With no other word of its class, the repair is clear however late it comes.
    late = wording.say("mended_late", x=" ".join(slipped), y=repair, right=right, wrong=wrong)
    return late.split()


STYLES: dict[str, Callable[[list[str], Wording], list[str]]] = {
    "plain": lambda words, _: words,
    "terse": terse,
    "repaired": repaired,
}
