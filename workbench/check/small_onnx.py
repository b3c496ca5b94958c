"""Small random Piper and Kokoro models, as ONNX files with just the nodes that loading reads."""

import json
import math
import string
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from workbench.models.families.kokoro.voices import TABLE_SHAPE

_SYMBOLS = f"$^_ ,.ˈˌːæɐɑɔəɛɜɪʊʌɹðθʃʒŋ{string.ascii_letters}"
_WIDTH, _STYLE = 32, TABLE_SHAPE[1] // 2
Values = NDArray[np.floating[Any]]


class _Graph:
    def __init__(self) -> None:
        self._rng, self._graph = np.random.default_rng(0), onnx.GraphProto()

    def draw(self, *shape: int, gain: float = 1.0) -> Values:
        """At a scale that keeps a signal's level, or for a vector, small."""
        return gain * self._rng.normal(0, math.prod(shape[1:] or [100]) ** -0.5, shape)

    def store(self, name: str, values: Values) -> str:
        self._graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def node(self, kind: str, inputs: Sequence[str], name: str, **attributes: Any) -> None:
        self._graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))

    def save(self, path: Path) -> None:
        onnx.save(helper.make_model(self._graph), path)


class _PiperGraph(_Graph):
    def conv(self, name: str, *shape: int, stride: int = 0, dilation: int = 1) -> None:
        """With a `stride`, it is a transposed one."""
        weight = self.store(f"{name}.weight", self.draw(*shape))
        bias = self.store(f"{name}.bias", self.draw(shape[1 if stride else 0]))
        kind = "ConvTranspose" if stride else "Conv"
        self.node(kind, ["x", weight, bias], name, strides=[stride or 1], dilations=[dilation])

    def norms(self, name: str, index: int) -> None:
        for n in (1, 2):
            self.store(f"{name}_{n}.{index}.gamma", 1 + self.draw(_WIDTH))
            self.store(f"{name}_{n}.{index}.beta", self.draw(_WIDTH))

    def stack(self, name: str, channels: int, out: int) -> None:
        self.conv(f"{name}.pre", _WIDTH, channels, 1)
        for n in range(2):
            self.conv(f"{name}.convs.convs_sep.{n}", _WIDTH, 1, 3, dilation=3**n)
            self.conv(f"{name}.convs.convs_1x1.{n}", _WIDTH, _WIDTH, 1)
            self.norms(f"{name}.convs.norms", n)
        self.conv(f"{name}.proj", out, _WIDTH, 1)


def write_piper(folder: Path) -> None:
    graph, width = _PiperGraph(), _WIDTH
    graph.store("enc_p.emb.weight", graph.draw(len(_SYMBOLS), width))
    for part in "qkvo":
        graph.conv(f"enc_p.encoder.attn_layers.0.conv_{part}", width, width, 1)
    for part, n in zip("kv", (1, 2), strict=True):
        graph.store(f"enc_p.encoder.attn_layers.0.emb_rel_{part}", graph.draw(1, 9, width // 2))
        graph.conv(f"enc_p.encoder.ffn_layers.0.conv_{n}", width, width, 3)
    graph.norms("enc_p.encoder.norm_layers", 0)
    graph.conv("enc_p.proj", 2 * width, width, 1)

    graph.stack("dp", width, width)
    for n in (3, 5, 7):
        graph.stack(f"dp.flows.{n}", 1, 29)
    graph.store("dp.flows.0.m", np.full((2, 1), -1.0))
    graph.store("dp.flows.0.scale", np.full((2, 1), 0.4))

    for name in (f"flow.flows.{n}" for n in (0, 2, 4, 6)):
        graph.conv(f"{name}.pre", width, width // 2, 1)
        for n in range(2):
            graph.conv(f"{name}.enc.in_layers.{n}", 2 * width, width, 5)
            graph.conv(f"{name}.enc.res_skip_layers.{n}", (2 - n) * width, width, 1)
        graph.conv(f"{name}.post", width // 2, width, 1)

    graph.conv("dec.conv_pre", width, width, 7)
    for n, stride in enumerate((8, 8, 4)):
        graph.conv(f"dec.ups.{n}", width, width, 2 * stride, stride=stride)
        for block, step in product(range(2), repeat=2):
            name = f"dec.resblocks.{2 * n + block}.convs.{step}"
            graph.conv(name, width, width, 3 + 2 * block, dilation=1 + step)
    graph.node("Conv", ["x", graph.store("post", graph.draw(1, width, 7))], "dec.conv_post")
    graph.save(folder / "small.onnx")
    ids = {symbol: [n] for n, symbol in enumerate(_SYMBOLS)}
    settings = {"audio": {"sample_rate": 22_050}, "phoneme_id_map": ids}
    (folder / "small.onnx.json").write_text(json.dumps(settings))


class _KokoroGraph(_Graph):
    def layer(self, name: str, kind: str, *tensors: Values) -> None:
        stored = [self.store(f"{name}/{kind}.{n}", each) for n, each in enumerate(tensors)]
        self.node(kind, stored, f"{name}/{kind}")

    def linear(self, name: str, out: int, channels: int, gain: float = 1.0) -> None:
        self.layer(name, "Gemm", self.draw(out, channels, gain=gain), self.draw(out))

    def conv(self, name: str, out: int, channels: int, taps: int, gain: float = 1.0) -> None:
        self.layer(name, "Conv", self.draw(out, channels, taps, gain=gain), self.draw(out))

    def norm(self, name: str, size: int) -> None:
        self.layer(name, "LayerNormalization", 1 + self.draw(size), self.draw(size))

    def styling(self, name: str, channels: int) -> None:
        self.linear(f"{name}/fc", 2 * channels, _STYLE, gain=0.2)

    def lstm(self, name: str, channels: int) -> None:
        gates, sizes = 2 * _WIDTH, (channels, _WIDTH // 2)
        weights = (self.draw(2 * gates, size).reshape(2, gates, size) for size in sizes)
        self.layer(name, "LSTM", *weights, self.draw(2, 2 * gates))

    def block(self, name: str, out: int, channels: int, doubles: bool = False) -> None:
        for n, size in enumerate((channels, out), start=1):
            self.styling(f"{name}/norm{n}", size)
            self.conv(f"{name}/conv{n}", out, size, 3)
        if out != channels:
            self.conv(f"{name}/conv1x1", out, channels, 1)
        if doubles:
            pool = self.draw(channels, 1, 3), self.draw(channels)
            self.layer(f"{name}/pool", "ConvTranspose", *pool)


def _kokoro_encoder(graph: _KokoroGraph) -> None:
    width, bert, styled = _WIDTH, 96, _WIDTH + _STYLE
    for table, rows in {"word": len(_SYMBOLS), "token_type": 2, "position": 512}.items():
        graph.store(f"encoder.bert.embeddings.{table}_embeddings.weight", graph.draw(rows, width))
    graph.norm("encoder/bert/embeddings/LayerNorm", width)
    graph.linear("encoder/bert/encoder/embedding_hidden_mapping_in", bert, width)
    layer = "encoder/bert/encoder/albert_layer_groups.0/albert_layers.0"
    for name in ("query", "key", "value", "dense"):
        graph.linear(f"{layer}/attention/{name}", bert, bert, gain=0.5)
    for name in ("ffn", "ffn_output"):
        graph.linear(f"{layer}/{name}", bert, bert, gain=0.5)
    for name in ("attention/LayerNorm", "full_layer_layer_norm"):
        graph.norm(f"{layer}/{name}", bert)
    graph.linear("encoder/bert_encoder", width, bert)

    for n in range(3):
        graph.lstm(f"encoder/predictor/text_encoder/lstms.{2 * n}", styled)
        graph.styling(f"encoder/predictor/text_encoder/lstms.{2 * n + 1}", width)
        graph.conv(f"encoder/text_encoder/cnn.{n}/cnn.{n}.0", width, width, 5)
        graph.norm(f"encoder/text_encoder/cnn.{n}/cnn.{n}.1", width)
    graph.lstm("encoder/predictor/lstm", styled)
    graph.linear("encoder/predictor/duration_proj/linear_layer", 3, width)
    graph.store("encoder.text_encoder.embedding.weight", graph.draw(len(_SYMBOLS), width))
    graph.lstm("encoder/text_encoder/lstm", width)

    graph.lstm("encoder/shared", styled)
    for name, mean in {"F0": 120.0, "N": 0.0}.items():  # a voiced pitch, and an audible energy
        for n in range(3):
            graph.block(f"encoder/{name}.{n}", width, width, doubles=n == 1)
        graph.layer(f"encoder/{name}_proj", "Conv", graph.draw(1, width, 1), np.array([mean]))


def _kokoro_vocoder(graph: _KokoroGraph, channels: int) -> None:
    """Its widths are the real ones, since a voice's tensors have those sizes."""
    name, dotted = "decoder/decoder/generator", "decoder.decoder.generator"
    graph.linear(f"{name}/m_source/l_linear", 1, 9)
    for n, (stride, source_taps) in enumerate([(10, 12), (6, 1)]):
        out = channels // 2
        up = graph.draw(channels, out, 2 * stride), graph.draw(out)
        graph.layer(f"{name}/ups.{n}", "ConvTranspose", *up)
        source = graph.draw(out, 22, source_taps)
        source[:, 11:] = 0  # the phases, which rounding can move from -π to π
        graph.layer(f"{name}/noise_convs.{n}", "Conv", source, graph.draw(out))
        blocks = [f"noise_res.{n}", *(f"resblocks.{3 * n + k}" for k in range(3))]
        for block, half, step in product(blocks, (1, 2), range(3)):
            graph.store(f"{dotted}.{block}.alpha{half}.{step}", 1 + graph.draw(out))
            graph.styling(f"{name}/{block}/adain{half}.{step}", out)
            taps = 3 if (half, step) == (1, 0) else 1
            graph.conv(f"{name}/{block}/convs{half}.{step}", out, out, taps, gain=0.3)
        channels = out
    graph.conv(f"{name}/conv_post", 22, channels, 7, gain=0.3)
    graph.store(f"{dotted}.stft.istft.stft.inverse_basis", graph.draw(22, 1, 20, gain=0.02))


def write_kokoro(folder: Path) -> None:
    graph, width, latents = _KokoroGraph(), _WIDTH, 512
    _kokoro_encoder(graph)
    for name in ("F0", "N"):
        graph.conv(f"decoder/decoder/{name}_conv", 1, 1, 3, gain=0.01)
    graph.conv("decoder/decoder/asr_res/asr_res.0", width, width, 1)
    graph.block("decoder/decoder/encode", width, width + 2)
    for n, out in enumerate([width] * 3 + [latents]):
        graph.block(f"decoder/decoder/decode.{n}", out, 2 * width + 2, doubles=out == latents)
    _kokoro_vocoder(graph, latents)
    graph.save(folder / "model.onnx")
    vocabulary = {symbol: n for n, symbol in enumerate(_SYMBOLS)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    np.save(folder / "af_small.npy", graph.draw(*TABLE_SHAPE, gain=10).astype(np.float32))
