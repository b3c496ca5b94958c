"""The optional dependencies, as pyproject.toml declares them.

Messages name the dependency itself, because this project's name is not ours on PyPI. They cannot
read it from the package's metadata, since a Space runs the source without installing it.
"""

EXTRAS = {
    "listen": "transformers>=5,<6",
    "mcp": "gradio[mcp]>=6.34,<7",
    "ray": "ray>=2.61,<3",
    "vllm": "vllm>=0.32,<0.33",
}


def install_command(extra: str) -> str:
    """The command that installs an extra. Windows' cmd takes only double quotes."""
    return f'pip install "{EXTRAS[extra]}"'
