"""Finds the finished runs under a folder, and gives each setting its place in the tables."""

import logging
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from experiments.analysis.settings import Setting, group_seeds
from experiments.config import FREE_FIELDS, differences, resolve
from experiments.datasets.corpora import DATASET, CorpusSource
from experiments.errors import UsageError
from experiments.formatting import format_value
from experiments.registry import fingerprint, flatten
from experiments.runs.folder import Run, is_run
from experiments.systems.alignment.components import learned_labels
from experiments.systems.alignment.tuning import METHODS, budget_of, candidates
from experiments.systems.spatial.components import build_env
from experiments.tools.paper.rows import Place, Row, select
from spatial import GridWorld, Turning
from spatial.models import MODELS

_LOG = logging.getLogger(__name__)
_SUBSETS = ("local", "global", "combined")
_INCIDENTAL = ("seed", "data.seed", *FREE_FIELDS)
_CORPUS = (
    "system",
    "data.name",
    "data.seed",
    "data.games",
    "data.minutes",
    "data.validation_games",
)


def find_rows(folder: epath.Path, split: str) -> tuple[list[Row], list[Run]]:
    """Returns the published tables' rows in order, and the finished runs that are not for them."""
    runs = list(_finished_runs(folder))

    def settings(system: str, *ignored: str) -> list[Setting]:
        groups = group_seeds((run for run in runs if run.config.system == system), ignored)
        return [
            Setting(str(seeds[0].folder), sorted(seeds, key=lambda run: run.config.seed), split)
            for seeds in groups
        ]

    # With fewer training tasks, each seed draws its own by `data.seed`.
    agents = [*filter(_is_published, settings("spatial", "data.seed")), *settings("blocks")]
    rows = _place_agents(agents)
    aligners = [
        each
        for each in settings("alignment")
        if not any(map(each.config.data.get, ("utterances", "gold")))
    ]
    for name in dict.fromkeys([*DATASET.builtin, *(each.config.data.name for each in aligners)]):
        if own := [each for each in aligners if each.config.data.name == name]:
            rows += _place_aligners(own, split)
    tabled = [*agents, *(each for each in aligners if each.config.model.name in METHODS)]
    placed = {run for setting in tabled for run in setting.runs}
    return rows, [run for run in runs if run not in placed]


def describe(changes: Mapping[str, Any]) -> str:
    """Returns config fields with their values, as Markdown."""
    return ", ".join(f"`{field}={format_value(value)}`" for field, value in changes.items())


def tuning_score(setting: Setting) -> float:
    """Returns what an aligner is tuned by: a mean of its first seed's validation metrics."""
    logged = setting.runs[0].validation(setting.runs[0].find_step(None))
    return statistics.fmean(logged[name] for name in budget_of(setting.config.data.name).criteria)


def _finished_runs(folder: epath.Path) -> Iterator[Run]:
    if not is_run(folder):
        for inner in sorted(folder.iterdir()) if folder.is_dir() else ():
            yield from _finished_runs(inner)
    elif (run := Run(folder)).system.outline(run.config).length in run.checkpoints.steps():
        yield run
    else:
        _LOG.warning("Leaving out %s, which has not finished.", folder)


def _changes(base: Row, setting: Setting) -> dict[str, Any]:
    changed = differences(base.setting.config, setting.config)
    return {field: value for field, (_, value) in changed.items() if field not in _INCIDENTAL}


def _is_published(agent: Setting) -> bool:
    """Returns whether it has one of our models, in the paper's world, on the paper's data."""
    config, data = agent.config, agent.config.data
    if data.name not in ("puddleworld", "blocks", "sail", "sail_mandarin"):
        return False
    world = Turning(2) if "test_map" in data else GridWorld(slip=config.env.get("slip", 0.0))
    faults = {
        "whose model the paper has no row for": config.model.name not in MODELS,
        "whose world is not the paper's": build_env(config) != world,
        "which has task files of its own": data.train or data.validation or data.test,
    }
    if fault := next(filter(faults.get, faults), None):
        _LOG.warning("Listing %s, %s, with the other runs.", agent.name, fault)
    elif agent.examples == "validation" and not data.hold_out:
        raise UsageError("Some runs trained on the validation tasks too. Use --split=test.")
    return not fault


def _place_agents(settings: Sequence[Setting]) -> list[Row]:
    """The first setting of a place is its main one. A later one varies the nearest before it."""
    rows: list[Row] = []
    for setting in settings:
        place = _agents_place(setting.config)
        earlier = {row: _changes(row, setting) for row in select(rows, place, variant=None)}
        if not earlier:
            rows.append(Row(setting, place, f"`{place.model}`{', blind' * bool(place.blind)}"))
        elif earlier[base := min(earlier, key=lambda row: len(earlier[row]))]:
            name = f"`{place.model}` with {describe(next(iter(earlier.values())))}"
            rows.append(Row(setting, place._replace(variant=True), name, base, earlier[base]))
        else:
            _LOG.warning("Leaving out %s, which repeats %s.", setting.name, base.setting.name)

    def order(place: Place) -> tuple[Any, ...]:
        subset, model = _SUBSETS.index(place.subset), [*MODELS, place.model].index(place.model)
        return place.once, place.method, subset, place.data, model, place.limit, place.slip

    return sorted(rows, key=lambda row: order(row.place))


def _agents_place(config: ConfigDict) -> Place:
    """A mover lacks most of these fields."""
    fields = flatten(config)
    return Place(
        config.system,
        data="your files" if config.data.train else config.data.name,
        subset=fields.get("data.subset", "combined"),
        model=fields.get("model.name", "mover"),
        method=fields.get("train.method", "goals"),
        limit=config.data.limit,
        slip=fields.get("env.slip", 0.0),
        once=not fields.get("train.retry", True),
        blind=config.text.blind,
        fold=fields.get("data.test_map"),
    )


def _place_aligners(settings: Sequence[Setting], split: str) -> Iterator[Row]:
    """Places those of one data set. What is no candidate of its method varies its defaults."""
    shared = {field: flatten(settings[0].config)[field] for field in _CORPUS}
    name, source = shared["data.name"], CorpusSource.from_config(resolve(shared))
    corpus, gold = source.load()
    if not (scored := {str(label.id) for label in source.split(corpus, gold, split)}):
        _LOG.warning("Leaving out %s, which has no %s labels here.", name, split)
        return
    by_config: dict[str, Setting] = {}
    for each in settings:
        if shared.items() <= flatten(each.config).items():  # Others cannot be paired with these.
            by_config.setdefault(fingerprint(each.config, _INCIDENTAL), each)
    parsers = [each.config.model.get("parser", "none") for each in settings]

    def find(fields: Mapping[str, Any]) -> Setting | None:
        if "parser" in (config := resolve(shared | dict(fields))).model:  # What `auto` found.
            config.model.parser = next((each for each in parsers if each != "none"), "none")
        return by_config.get(fingerprint(config, _INCIDENTAL))

    def has_learned_scored_labels(setting: Setting) -> bool:
        learned = setting.config.data.labels and learned_labels(setting.runs[0].load(), corpus)
        return any(str(label.id) in scored for label in learned)

    for method in METHODS:
        place = Place("alignment", name, model=method, method="defaults", timed=corpus.timed)
        tried = [*map(find, candidates(name, method))]
        if tuned := _choose(tried):
            yield Row(tuned, place._replace(method="tuned"), f"`{method}`")
        if given := find({"model.name": method, "data.start_from_gold": True}):
            yield Row(given, place._replace(method="from gold"), f"`{method}`, from gold")
        # A baseline's defaults are the paper's recipe, which is for commentary with a clock.
        if not (defaults := find({"model.name": method})) or not (
            corpus.timed or method == "joint"
        ):
            continue
        terms = "at its defaults" if method == "joint" else "by the paper's recipe"
        yield (base := Row(defaults, place, f"`{method}`, {terms}"))
        for each in by_config.values():
            is_variant = each.config.model.name == method and each not in (given, *tried)
            if (
                is_variant
                and (changes := _changes(base, each))
                and not has_learned_scored_labels(each)
            ):
                yield Row(each, place._replace(variant=True), describe(changes), base, changes)


def _choose(tried: Sequence[Setting | None]) -> Setting | None:
    """Returns the best of a method's candidates, if each has a run with seed 0."""
    found = [each for each in tried if each and each.config.seed == 0]
    if len(found) == len(tried):
        return max(found, key=tuning_score)
    if len(found) > 1:  # One may just be the method at its defaults.
        _LOG.warning(
            "On %s, %s has %d of its %d candidates, and so no tuned row.",
            *(found[0].config.data.name, found[0].config.model.name, len(found), len(tried)),
        )
    return None
