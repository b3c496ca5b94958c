"""Every notebook runs as it is committed, on real weights except those of MMS."""

import json
import os
import shutil
import time
from pathlib import Path

import nbformat
import pytest
import torch
from huggingface_hub import constants
from nbclient import NotebookClient

from workbench.models.catalog import CATALOG
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.loading import hub

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
PLAYER, VIEW = "<audio controls", "application/vnd.jupyter.widget-view+json"
FIGURE = "application/vnd.plotly.v1+json"
SHOWS = {
    "1-first-speech": [PLAYER, VIEW, "<iframe", "first_audio_s="],
    "2-inside-the-scheduler": [VIEW, FIGURE, "waiting for vocoder", "Your first audio came"],
    "3-voices": [PLAYER, "a baked one: first audio", "between samples is 0.000."],
    "4-memory-planning": [VIEW, FIGURE, "mem_fraction_static", "What is loaded needs"],
    "5-capacity": [VIEW, FIGURE, "99% of streams smooth", "within 0.25 s"],
    "6-your-own-policy": [VIEW, FIGURE, "needy_first", "first_s=1.5", "raised IndexError"],
    "7-your-own-model": [VIEW, PLAYER, FIGURE, "mms", "piper"],
    "8-sizing": [VIEW, FIGURE, "(H100, estimated)", "Price an hour", "calibrated", "measured"],
}


@pytest.fixture
def hub_with_voices(kokoro, voices_dir, tmp_path_factory, monkeypatch):
    """A hub cache with Kokoro's weights and voices: a mirror of the hub may lack the voices."""
    cache = tmp_path_factory.mktemp("hub")
    folder = cache / hub.cache_folder(HUB_ID).relative_to(constants.HF_HUB_CACHE) / "snapshots"
    for snapshot in hub.snapshots(HUB_ID):
        shutil.copytree(snapshot, folder / snapshot.name, copy_function=os.symlink)
        voices = folder / snapshot.name / "voices"
        shutil.rmtree(voices, ignore_errors=True)
        shutil.copytree(voices_dir, voices, copy_function=os.symlink)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))


@pytest.fixture
def hub_with_mms(piper, tmp_path_factory, monkeypatch):
    """A hub cache with Piper, and with a small VITS of random weights under MMS's name."""
    from transformers import VitsConfig, VitsModel, VitsTokenizer

    cache = tmp_path_factory.mktemp("hub")
    voices = hub.cache_folder(CATALOG["piper"].hub_id)
    (cache / voices.name).symlink_to(voices)
    repo, commit = cache / "models--facebook--mms-tts-eng", "0" * 40
    (folder := repo / "snapshots" / commit).mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    letters = "_ '-abcdefghijklmnopqrstuvwxyz"
    (folder / "vocab.json").write_text(json.dumps({char: n for n, char in enumerate(letters)}))
    VitsTokenizer(folder / "vocab.json", pad_token="_", phonemize=False).save_pretrained(folder)
    torch.manual_seed(0)
    config = VitsConfig(vocab_size=len(letters), num_hidden_layers=1, upsample_initial_channel=32)
    VitsModel(config).save_pretrained(folder)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_notebooks_are_committed_without_outputs():
    assert [path.stem for path in NOTEBOOKS] == list(SHOWS)
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, 4)
        assert "widgets" not in notebook.metadata
        assert not any(
            cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells
        )


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_in_two_minutes_and_leaves_nothing(path, home, tmp_path, request):
    if "voices" in path.stem:
        request.getfixturevalue("hub_with_voices")
    if "model" in path.stem:
        request.getfixturevalue("hub_with_mms")
    notebook, start_s = nbformat.read(path, 4), time.monotonic()
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert time.monotonic() - start_s < 120

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [part for part in SHOWS[path.stem] if part not in str(outputs)] == []
    assert len(nbformat.writes(notebook)) < 2_000_000  # plotly.js alone is twice that
    assert [each for folder in (home, tmp_path) for each in folder.rglob("*")] == []
