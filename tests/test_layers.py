"""Imports point one way, wherever in a file they stand.

The one exception is a result's `plot` method, which hands itself to `plots` when it is called.
"""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import segaudit

LAYERS = [
    "errors seeds bundle writing export ledger downloads",
    "datasets models",
    "prompts corruptions metrics metric_catalogue realism statistics",
    "measurements hardening",
    "tables",
    "store study",
    "analysis repairing",
    "plots pages",
    "report answers",
    "cli __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(segaudit.__file__).parent
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.rglob("*.py")
    if file != ROOT / "__init__.py"
}
READING = ["study.manifest", "study.rows", "study.means", "study.gates", "study.privacy", "study.folder"]
COMPUTING = {"study.planner", "study.jobs", "study.runner", "study.cluster", "study.inputs"}


def imports(module):
    """The modules of segaudit that a file imports. The package itself is the empty name."""
    found, tree = set(), ast.parse(FILES[module].read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == "plot":
            node.body = []
    for node in ast.walk(tree):  # anew, since a walk has taken a node's children before it yields the node
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                found.add(inner if inner.removeprefix("segaudit.") in FILES else node.module)
    return {name.partition(".")[2] for name in found if name.partition(".")[0] == "segaudit"}


GRAPH = {module: imports(module) for module in FILES}


def level(module):
    return LEVELS[module.partition(".")[0]]


def test_imports_point_only_to_earlier_layers():
    assert not [module for module, imported in GRAPH.items() if "" in imported]
    upwards = [(module, other) for module in GRAPH for other in GRAPH[module] if level(other) > level(module)]
    assert not upwards


def test_there_is_no_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(FILES)


def test_reading_a_study_needs_none_of_the_code_that_computes_one():
    reached, ahead = set(), list(READING)
    while ahead:
        if (module := ahead.pop()) not in reached:
            reached.add(module)
            ahead += GRAPH[module]
    assert not reached & COMPUTING
