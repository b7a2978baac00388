"""The tables of docs/alignment-results.md and docs/joint.md."""

from etils import epath

from experiments.tools.paper.alignment import comparison, joint, recipe
from experiments.tools.paper.alignment.study import find_studies
from experiments.tools.paper.cells import Table


def parts(folder: epath.Path, split: str) -> dict[str, Table]:
    """Returns, by title, each table for which `folder` holds finished alignment runs."""
    studies = find_studies(folder, split)
    timed = [study for study in studies if study.timed]
    untimed = [study for study in studies if not study.timed]
    tables = {
        "Aligners, Table 2: fragments, from gold utterance alignments": recipe.from_gold(timed),
        "Aligners, Table 3: fragments": comparison.by_level(timed, "fragment"),
        "Aligners, Table 4: utterances": comparison.by_level(timed, "utterance"),
        "Aligners with no clock": comparison.by_measure(untimed),
        "The joint aligner minus the baselines": comparison.leads(studies),
        "The commentary paper's claims": recipe.claims(timed),
        "Aligners, Table 5: ablations, for fragments": recipe.ablations(timed, "fragment"),
        "Aligners, Table 6: ablations, for utterances": recipe.ablations(timed, "utterance"),
        "Aligners: the chosen settings": comparison.choices(studies),
        "Aligners: each seed": comparison.seeds(studies),
        "The joint aligner's calibration": joint.calibration(studies),
        "The joint aligner in other conditions": joint.conditions(studies),
        "The joint aligner's ablations": joint.ablations(studies),
        "Writing commentary": joint.commentary(studies),
    }
    return {title: table for title, table in tables.items() if table}
