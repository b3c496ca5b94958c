"""Files and arrays that a user hands to any family."""

import json
from fractions import Fraction

import pytest
import torch

from workbench import WorkbenchError
from workbench.models.loading import hub
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.embeddings import to_array
from workbench.models.loading.pickles import load_pickle


@pytest.mark.parametrize(
    ("places", "complaint"),
    [
        (None, "names no files"),
        (7, "names no files"),
        (["abc"], "names no files"),
        ({"a": ""}, "has no"),
        ({"a": "../outside.safetensors"}, "has no outside.safetensors"),
    ],
)
def test_a_bad_index_of_shards_is_named(tmp_path, places, complaint):
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    with pytest.raises(WorkbenchError, match=complaint):
        Checkpoint(hub.locator(str(tmp_path)), torch.device("cpu"))


def test_a_damaged_pickle_is_told_from_one_with_objects(tmp_path):
    path = tmp_path / "a.pt"
    with pytest.raises(WorkbenchError, match="No such file"):
        load_pickle(path)
    torch.save(Fraction(1, 2), path)
    with pytest.raises(WorkbenchError, match="more than tensors"):
        load_pickle(path)
    for content in (path.read_bytes()[:100], b"", b"version 1 of a Git LFS pointer", b"<html>"):
        path.write_bytes(content)
        with pytest.raises(WorkbenchError, match="it is damaged"):
            load_pickle(path)


@pytest.mark.parametrize("given", [[10**400], torch.empty(3, device="meta")], ids=range(2))
def test_what_has_no_float_values_is_no_embedding(given):
    with pytest.raises(WorkbenchError, match="array of numbers"):
        to_array(given, "It")
