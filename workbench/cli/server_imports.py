"""Imports the server's libraries without the slow work that a server has no use for.

This changes the whole process, so only the `workbench` command does it, and `launch` does not.
"""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Gradio imports IPython for a cell magic. Beside Jupyter, jsonschema imports rfc3987_syntax, which
# builds dozens of parsers for a format that MCP never checks. Both go on if the import fails.
_UNUSED = ("IPython", "rfc3987_syntax")


class _WithoutStubs(SourceFileLoader):
    """Gradio parses each component's source at every import, to rewrite its `.pyi` file, and
    renders a template for each event's docstring. Only editors read those.

    It has no setting for that, and importing any of its modules defines all the components.
    """

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "gradio.component_meta" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["create_or_modify_pyi"] = lambda *_, **__: None
        module.EventListener.set_doc = lambda *_, **__: None


def import_server(page: bool) -> None:
    """Modules live as long as the process, so the garbage collector is kept away from them."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    sys.meta_path.insert(0, _WithoutStubs)
    gc.disable()
    try:
        import_module("workbench.ui.app" if page else "workbench.server.app")
        gc.freeze()
    finally:
        gc.enable()
        sys.meta_path.remove(_WithoutStubs)
        for name in hidden:
            del sys.modules[name]
