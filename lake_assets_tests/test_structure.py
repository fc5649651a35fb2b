"""What keeps the package easy to find one's way in."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import lake_assets

PACKAGE = Path(lake_assets.__file__).parent
MODULES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
CLASSES = [
    node
    for tree in MODULES.values()
    for node in tree.body
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("lake_assets", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_modules_and_public_classes_say_what_they_are():
    assert [path for path, tree in MODULES.items() if not ast.get_docstring(tree)] == []
    assert [node.name for node in CLASSES if not ast.get_docstring(node)] == []


def test_a_class_name_has_one_meaning():
    assert [name for name, n in Counter(node.name for node in CLASSES).items() if n > 1] == []


def test_no_folder_has_over_twenty_modules():
    sizes = Counter(path.parent for path in MODULES if path.name != "__init__.py")
    assert [folder for folder, size in sizes.items() if size > 20] == []


WITH_A_MODULE_MORE = """
import sys
from importlib.machinery import PathFinder
class Finder:
    def find_spec(name, path, target=None):
        if name == "lake_assets.load_modes" and (spec := PathFinder.find_spec(name, path)):
            spec.submodule_search_locations.append("more")
            return spec
sys.meta_path.insert(0, Finder)
from lake_assets.__main__ import run
run()
"""


def test_the_manuals_load_mode_is_one_module(box):
    manual = (PACKAGE.parent / "docs/architecture.md").read_text()
    example = manual.partition("# load_modes/last_week.py\n")[2].partition("```")[0]
    (box.root / "more").mkdir()
    (box.root / "more/last_week.py").write_text(example)
    box.feed("f", "load: last_week")
    for days in (range(1, 8), range(8, 10)):
        for day in days:
            box.drop(f"f/{day}.csv", f"day\n{day}\n")
        with box.process("run", script=WITH_A_MODULE_MORE) as run:
            assert run.wait() == 0, run.stdout.read()
    assert sorted(box.delta("f")["day"]) == list(range(3, 10))
