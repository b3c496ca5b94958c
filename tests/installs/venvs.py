"""Clean venvs, and what the project declares for them."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
README = (ROOT / "README.md").read_text("utf-8")
FRONT_MATTER = yaml.safe_load(README.split("---\n")[1])
PYTHON = os.environ.get("INSTALL_PYTHON", sys.executable)
# What the builder of a Space gives to `pip install`.
SPACE_ARGUMENTS = [
    *("-r", "requirements.txt", "torch<=2.13.0"),
    f"gradio[oauth,mcp]=={FRONT_MATTER['sdk_version']}",
    *("uvicorn>=0.14.0", "websockets>=10.4", "spaces==0.51.3"),
]


def declared(*extras):
    """The ranges of the dependencies, by name."""
    optional = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return {r.name: r.specifier for r in map(Requirement, PROJECT["dependencies"] + optional)}


def floor(specifier):
    [version] = [clause.version for clause in specifier if clause.operator == ">="]
    return version


def read_pins(text):
    return dict(line.split("==") for line in text.splitlines() if "==" in line)


def run(*command, cwd=None, **variables):
    """Its output. Nothing of the tests' own venv or checkout is on its path."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    return subprocess.check_output(command, cwd=cwd, env=kept | variables, text=True)


def uv(*arguments, cwd=None):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, cwd=cwd)


def make_venv(folder, python=PYTHON):
    uv("venv", "--python", python, folder)
    return folder / "bin"


def make_venv_with_our_torch(folder):
    """It has links to the torch that runs the tests, which saves a download of gigabytes."""
    venv, torch = make_venv(folder, sys.executable), distribution("torch")
    [packages] = folder.glob("lib/*/site-packages")
    for name in {file.parts[0] for file in torch.files} - {".."}:
        if name.endswith(".dist-info"):
            shutil.copytree(torch.locate_file(name), packages / name)
        else:
            (packages / name).symlink_to(torch.locate_file(name))
    return venv


def commit_working_tree(folder):
    """A git repository with the project as it is now, whether or not that has been committed."""
    run("git", "init", "--quiet", folder)
    git = ["git", "--git-dir", folder / ".git", "--work-tree", ROOT]
    run(*git, "add", "--all", cwd=ROOT)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "Test", cwd=ROOT)
    run("git", "reset", "--hard", cwd=folder)
    return folder
