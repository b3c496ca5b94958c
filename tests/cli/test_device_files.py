"""The files behind `--device sim:FILE`, as people type, save and damage them."""

import pytest
import yaml

from tests.simulation.machines import toy_machine
from workbench import Engine, WorkbenchError
from workbench.simulation.device import find_simulated

CARD = "name: 5090\nmemory: 32GiB\nbandwidth_gb_s: 1792\nfloat32_tflops: 105\n"
MACHINE = toy_machine().to_yaml()


def read(folder, text, encoding="utf-8"):
    (path := folder / "device.yaml").write_bytes(text.encode(encoding))
    return find_simulated(f"sim:{path}").source


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_are_read(tmp_path, encoding):
    card = read(tmp_path, CARD.replace("\n", "\r\n"), encoding)
    assert (card.name, card.memory, card.bandwidth_gb_s) == ("5090", 32 << 30, 1792)
    assert read(tmp_path, MACHINE.replace("\n", "\r\n"), encoding) == toy_machine()


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("card", "bandwidth", "bandwith", "Nearest: bandwidth_gb_s"),
        ("card", "memory: 32GiB\n", "", "lacks 'memory'"),
        ("card", "32GiB", "32", "'memory' is 32: give a size"),
        ("card", "1792", "1,792", "'bandwidth_gb_s' is '1,792'"),
        ("card", "1792", "", "'bandwidth_gb_s' has no value"),
        ("card", "105", "yes", "give a number"),
        ("card", "5090", '"a\\nb"', "one line of plain text"),
        ("card", CARD, "models: {piper: {elastic: true}}", "neither a calibration nor a card"),
        ("machine", "format: 1", "format: 2", "Upgrade"),
        ("machine", "step: 0.004", "step: -1", "conditioning.seconds.step' is -1"),
        ("machine", "step: 0.004", "step: 1.0e+12", "over an hour"),
        ("machine", "chars_per_s: 12.5", "chars_per_s: 0.001", "chars_per_s' is 0.001"),
        ("machine", "frame_bytes: 8", "frame_bytes: -8", "bytes in its footprint"),
        ("machine", "max_requests: 8", "max_requests: 0", "out of range"),
        ("machine", MACHINE[MACHINE.index("    between_steps") :], "", "lacks 'models.toy.betw"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, kind, old, new, words):
    text = CARD if kind == "card" else MACHINE
    assert old in text
    with pytest.raises(WorkbenchError, match=words):
        read(tmp_path, text.replace(old, new))


@pytest.mark.parametrize(("part", "key"), [("prompt", "fixed_tokens"), ("passages", "delay_steps")])
def test_a_length_beyond_the_kv_cache_is_refused(tmp_path, part, key):
    with Engine("qwen3-tts", device="sim:L4", threaded=False) as engine:
        model = engine.core.model("qwen3-tts")
    parts = {"description": model.description, "footprint": model.footprint}
    models = {"qwen3-tts": toy_machine().models["toy"].model_copy(update=parts)}
    written = yaml.safe_load(toy_machine().model_copy(update={"models": models}).to_yaml())
    assert read(tmp_path, yaml.safe_dump(written)).models == models
    written["models"]["qwen3-tts"]["description"][part][key] = 10**7
    with pytest.raises(WorkbenchError, match=f"{key} is more than"):
        read(tmp_path, yaml.safe_dump(written))
