"""Imports run one way, including those inside functions."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = """
    errors formatting storage imports registry launch datasets systems config runs sweeps analysis
    tools cli __main__ __init__
""".split()


def imports_of(package):
    """Returns, for each module of a package, the project's modules that it imports."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for name in ("alignment", "experiments", "spatial")
        for path in (ROOT / name).rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import."
                source = getattr(node, "module", "")
                for alias in node.names:
                    name = f"{source}.{alias.name}".lstrip(".")
                    meant = (name, f"{name}.__init__", source, f"{source}.__init__")
                    yield from [each for each in meant if each in paths][:1]

    return {k: set(imported(path)) for k, path in paths.items() if k.startswith(f"{package}.")}


def test_each_part_of_experiments_uses_only_those_before_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    upward = [
        (module, other)
        for module, others in imports_of("experiments").items()
        for other in others
        if other.startswith("experiments.") and layer(other) > layer(module)
    ]
    assert upward == []


@pytest.mark.parametrize("library", ["alignment", "spatial"])
def test_a_library_imports_no_other_package_of_the_project(library):
    imported = set().union(*imports_of(library).values())
    assert {module.partition(".")[0] for module in imported} == {library}


def test_no_module_of_experiments_imports_itself_through_others():
    graph = imports_of("experiments")
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()
