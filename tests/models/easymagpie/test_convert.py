import tarfile

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from tests.models.easymagpie import tiny
from workbench import WorkbenchError
from workbench.cli import app
from workbench.models.families.easymagpie.convert import convert


class Unexpected:
    pass


def test_the_command_keeps_every_bit_and_makes_convolutions_linear(tmp_path):
    model, codec = tiny.write_archives(tmp_path, "served")
    source = tiny.weights("served")
    source["decoder.norm_f.weight"] = source["decoder.norm_f.weight"].bfloat16()
    tiny.write_archive(model, tiny.model_config("served", tmp_path / "gone"), source)
    arguments = [model, tmp_path / "out", "--codec", codec, "--tokenizer", tmp_path / "tokenizer"]
    result = CliRunner().invoke(app, ["convert", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0

    made = load_file(tmp_path / "out" / "model.safetensors")
    assert made.pop("text_embedding.weight").dtype == torch.float32
    assert made["local_transformer.layers.1.pos_ff.proj.weight"].shape == (128, 32)
    for name, tensor in made.items():
        kept = source[name] if name in source else source[name[:-6] + "conv.weight"][:, :, 0]
        torch.testing.assert_close(tensor, kept, rtol=0, atol=0)
    made, source = load_file(tmp_path / "out/codec_native/model.safetensors"), tiny.weights("codec")
    for name, tensor in source.items():
        assert torch.equal(made[name.replace(".activation.snake_act", "")], tensor)


@pytest.mark.parametrize(
    ("settings", "tensors", "complaint"),
    [
        ({}, {"extra": Unexpected()}, "more than tensors"),
        ({}, {"extra": torch.ones(1)}, "unknown tensor extra"),
        ({"decoder_type": "huggingface"}, {}, "decoder_type.*Nemotron-H"),
        ({"training_modes": [{"text_input_mode": "full"}]}, {}, "streaming model"),
        ({"vector_quantizer": tiny.codec_config("other")["vector_quantizer"]}, {}, "levels"),
    ],
)
def test_what_cannot_be_converted_is_named_and_leaves_nothing(
    tmp_path, settings, tensors, complaint
):
    model, codec = tiny.write_archives(tmp_path, "served")
    config = tiny.model_config("served", tmp_path) | settings
    tiny.write_archive(model, config, tiny.weights("served") | tensors)
    before = set(tmp_path.iterdir())
    with pytest.raises(WorkbenchError, match=complaint):
        convert(model, tmp_path / "out", codec, None)
    assert set(tmp_path.iterdir()) == before


def test_wrong_arguments(tmp_path):
    (text := tmp_path / "text.nemo").write_text("Not an archive.")
    (settings := tmp_path / "model_config.yaml").write_text("made: 2026-13-45")
    with tarfile.open(dated := tmp_path / "dated.nemo", "w") as archive:
        archive.add(settings, settings.name)
    for arguments, complaint in [
        ([text, tmp_path / "out", "--codec", text], "as a .nemo archive"),
        ([dated, tmp_path / "out", "--codec", text], "archive: month must be"),
        ([text, tmp_path / "out"], "--codec"),
        ([text, tmp_path, "--codec", text], "exists"),
        ([tmp_path / "model.onnx", tmp_path / "out"], r"needs converting \(.nemo\)"),
    ]:
        with pytest.raises(WorkbenchError, match=complaint):
            CliRunner().invoke(app, ["convert", *map(str, arguments)], catch_exceptions=False)
