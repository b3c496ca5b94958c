"""Imports all that the vLLM backend takes from vLLM. A clean venv runs this as a script."""

import ast
import inspect

from workbench.models.decoder import vllm_backend

vllm_backend.keep_private()
for node in ast.walk(ast.parse(inspect.getsource(vllm_backend))):
    if isinstance(node, ast.ImportFrom) and node.module.startswith("vllm"):
        exec(ast.unparse(node))
for model_type in vllm_backend.ARCHITECTURES:
    vllm_backend.import_architecture(model_type)
