"""The family needs nothing but the public contract."""

import ast
import importlib
import inspect
import sys
from pathlib import Path

import pytest

import workbench
from tests.helpers import snr_db
from workbench import plugins
from workbench.models.families import pocket
from workbench.plugins import toolkit


def as_an_outsider(source):
    """Take each name of Workbench's from a public module. The layers forbid that in the tree."""

    class Imports(ast.NodeTransformer):
        def visit_Import(self, node):
            assert not any(alias.name.startswith("workbench") for alias in node.names)
            return node

        def visit_ImportFrom(self, node):
            if node.module.startswith(pocket.__name__) or not node.module.startswith("workbench"):
                return node
            return [ast.ImportFrom(home_of(alias.name), [alias], 0) for alias in node.names]

    def home_of(name):
        homes = [module.__name__ for module in (plugins, toolkit) if name in module.__all__]
        assert homes, f"{name} is not public"
        return homes[0]

    return ast.unparse(Imports().visit(ast.parse(source))).replace(pocket.__name__, "outside")


def test_a_copy_speaks_from_another_package(make_pooled, folders, clip, tmp_path, monkeypatch):
    (tmp_path / "outside").mkdir()
    for path in Path(pocket.__file__).parent.glob("*.py"):
        copy = as_an_outsider(path.read_text(encoding="utf-8"))
        (tmp_path / "outside" / path.name).write_text(copy, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    family = importlib.import_module("outside.model").Pocket
    family.default_source = str(folders["lsd"])
    try:
        theirs, ours = (make_pooled(model) for model in (family, folders["lsd"]))
        assert theirs.bank.baker().model.__module__ == "outside.model"
        clips = [e.speak("Hi.", voice=clip, seed=1).result().samples for e in (theirs, ours)]
        assert snr_db(*clips) > 80
        placement = plugins.Placement("cpu", "float32")
        assert family.estimate("", placement) == family.estimate(str(folders["lsd"]), placement)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "outside"]:
            del sys.modules[name]


def test_an_internal_name_would_show():
    with pytest.raises(AssertionError, match="PagePool is not public"):
        as_an_outsider("from workbench.models.decoder.pages import PagePool")


def test_the_docs_name_all_of_the_toolkit():
    docs = (Path(workbench.__file__).parents[1] / "docs/adding-a-model.md").read_text("utf-8")
    assert [name for name in toolkit.__all__ if f"`{name}`" not in docs] == []
    public = [getattr(toolkit, name) for name in toolkit.__all__]
    defined = [each for each in public if inspect.isclass(each) or inspect.isfunction(each)]
    assert [e for e in defined if (e.__doc__ or "(").removeprefix(e.__name__)[0] == "("] == []
