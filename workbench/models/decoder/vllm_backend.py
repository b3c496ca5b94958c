"""The backbone on vLLM, in this process.

vLLM takes token ids, and we have embeddings. So each id stands for a row of its embedding table,
which we rewrite between steps. Instead of computing logits, its model saves the hidden states and
makes each row of the batch sample a different free id. That id tells us whose hidden state it is.

This is not a documented use. Prefix caching would give wrong results, since ids are reused.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.extras import install_command
from workbench.models.contract import Placement
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.backend import (
    Backend,
    DecoderSequence,
    Heads,
    embed_prompt,
    prompt_rows,
)
from workbench.models.decoder.prompt import Ids
from workbench.models.decoder.shape import Shape
from workbench.models.layers.packing import round_up
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.graphs import GraphPool, bucket_of, pad_rows, size_buckets
from workbench.models.runtime.transfers import Array, Download, upload
from workbench.scheduler.work import BatchLimits, Phase

ARCHITECTURES = {  # vLLM's class for each model type, which is also the name of its module
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
}
_BLOCK = 32  # positions
_REQUIRED = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
_DEFAULTS = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
}
_numbers = count()


def keep_private() -> None:
    """Keep vLLM in this process and on loopback, with no telemetry. Call it before the import."""
    os.environ.update(_DEFAULTS | dict(os.environ) | _REQUIRED)


@dataclass(slots=True)
class _VllmRequest:
    id: str
    row_ids: list[int]  # for the rows that vLLM has yet to read
    fed: int = 0  # the rows that vLLM has read, up to `hidden`
    hidden: Tensor | None = None


@dataclass(slots=True)
class _Shared:
    """The data that the backend shares with the subclasses that vLLM runs."""

    weights: dict[str, Tensor]  # as read, until vLLM has loaded its own copies
    active: set[str] = field(default_factory=set)
    offer: list[int] = field(default_factory=lambda: [0])
    hidden: Tensor = field(default_factory=lambda: torch.empty(0))
    table: Tensor = field(default_factory=lambda: torch.empty(0))


class VllmBackend(Backend):
    def __init__(
        self,
        read: WeightReader,
        shape: Shape,
        heads: Heads,
        placement: Placement,
        graphs: GraphPool,
        longest: int,
    ) -> None:
        super().__init__(shape, heads, placement, graphs)
        keep_private()
        device = torch.device(placement.device)
        if device.index:
            raise WorkbenchError("vLLM runs on cuda:0. Choose the card with CUDA_VISIBLE_DEVICES.")
        like = torch.empty(0, dtype=read.dtype, device=device)
        self._hidden = graphs.new_buffer(like, placement.sequences, shape.hidden)
        self._batch_sizes: list[int] = []  # of the heads' graphs
        self._chunk = 64 if device.type == "cpu" else 512
        self._requests: dict[DecoderSequence, _VllmRequest] = {}
        self._released: list[DecoderSequence] = []
        self.free_row_ids = [*range(round_up(self.capacity + 2 * self.pool.sequences, 64))]
        self._shared = self.weights = _Shared({})
        # Reading a native backbone checks the tensors' names and shapes.
        Backbone.read(read.recording(self._shared.weights), shape)
        try:
            with torch.inference_mode(False):
                self.engine = self._start(shape, placement, longest)
        except Exception as error:
            raise WorkbenchError(
                f"vLLM could not start on {placement.device}: {one_line(error)}. "
                "Use the backend 'native', or install the release of vLLM that is tested: "
                f"{install_command('vllm')}"
            ) from error

    def _start(self, shape: Shape, placement: Placement, longest: int) -> Any:
        from vllm import EngineArgs, LLMEngine, ModelRegistry

        config = _describe(shape)
        name = f"Workbench{next(_numbers)}ForCausalLM"
        ModelRegistry.register_model(
            name, _model_class(config["model_type"], self._shared, len(self.free_row_ids))
        )
        config |= {"architectures": [name], "vocab_size": len(self.free_row_ids)}
        # Each sequence may leave its last block partly empty.
        blocks = self.capacity // _BLOCK + self.pool.sequences + 2
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(config))
            save_file({"unused": torch.zeros(1)}, Path(folder, "model.safetensors"))
            arguments = EngineArgs(
                model=folder,
                skip_tokenizer_init=True,
                dtype=placement.dtype,
                max_model_len=min(longest, shape.max_positions, self.capacity),
                block_size=_BLOCK,
                kv_cache_memory_bytes=blocks * _BLOCK * self.token_bytes,
                gpu_memory_utilization=0.01,  # it only checks that this much is free
                max_num_seqs=self.pool.sequences,
                max_num_batched_tokens=self.pool.sequences * self._chunk,
                long_prefill_token_threshold=self._chunk,
                enable_chunked_prefill=True,
                enable_prefix_caching=False,
                async_scheduling=False,  # it would read an id before its row is written
                scheduler_cls=_scheduler_class(self._shared),
                distributed_executor_backend="uni",
                enforce_eager=placement.device == "cpu",
                disable_log_stats=True,
            )
            return LLMEngine.from_engine_args(arguments)

    def add_graphs(
        self, limits: Mapping[Phase, BatchLimits], head_inputs: Sequence[Array]
    ) -> list[Phase]:
        """Only the heads are ours to capture. vLLM captures its backbone itself."""
        largest = limits[Phase.GENERATION].max_requests
        given = self._placement.decode_buckets or self._placement.buckets
        self._batch_sizes = size_buckets(largest, given=given)
        examples = ([pad_rows(array, n) for array in head_inputs] for n in self._batch_sizes)
        self._graphs.add(self._run_heads, examples)
        return [Phase.GENERATION]

    def _run_heads(self, *inputs: Tensor) -> Sequence[Tensor]:
        return self.heads(self._hidden[: len(inputs[0])], *inputs)

    def prefill(self, batch: list[tuple[DecoderSequence, int]]) -> None:
        self._advance([sequence for sequence, _ in batch])
        for sequence, _ in batch:
            last, is_done = len(sequence.prompt.ids) - 1, bool(self._requests[sequence].fed)
            sequence.length = last if is_done else min(last - 1, sequence.length + self._chunk)

    def step(self, sequences: list[DecoderSequence], ids: Ids, *head_inputs: Array) -> Download:
        requests = [self._requests.get(sequence) for sequence in sequences]
        if fed := {n: r.row_ids[0] for n, r in enumerate(requests) if r and r.fed}:
            given, row_ids = upload([ids[[*fed]], np.array([*fed.values()])], self._graphs.device)
            self._shared.table[row_ids] = self.heads.embed(given)
        for _ in range(2):  # a prompt of one row has had no prefill
            if behind := [
                s for s in sequences if s not in self._requests or self._requests[s].fed <= s.length
            ]:
                self._advance(behind)
        hidden = [self._requests[s].hidden for s in sequences if self._requests[s].fed > s.length]
        if len(hidden) < len(sequences):
            raise RuntimeError("vLLM did not run a sequence that it was given")
        size, rows = bucket_of(len(hidden), self._batch_sizes), [h for h in hidden if h is not None]
        torch.stack(rows + rows[-1:] * (size - len(rows)), out=self._hidden[:size])
        return self._graphs.launch(self._run_heads, *(pad_rows(a, size) for a in head_inputs))

    def release(self, sequence: DecoderSequence) -> None:
        self._released.append(sequence)  # vLLM is not thread-safe, so the next step tells it

    def collect(self) -> None:
        while self._released:
            if request := self._requests.pop(self._released.pop(), None):
                self.engine.abort_request([request.id])
                self.free_row_ids += request.row_ids

    def _advance(self, sequences: list[DecoderSequence]) -> None:
        """Run one step of vLLM for these sequences only."""
        self.collect()
        by_id = {(self._requests.get(s) or self._submit(s)).id: s for s in sequences}
        shared = self._shared
        shared.active, shared.offer = set(by_id), self.free_row_ids[-self.pool.sequences :]
        outputs = self.engine.step()
        del self.free_row_ids[-self.pool.sequences :]
        unused = list(shared.offer)
        for output in outputs:
            sequence, row_id = by_id[output.request_id], output.outputs[0].token_ids[-1]
            request = self._requests[sequence]
            unused.remove(row_id)
            unused += request.row_ids
            request.row_ids = [row_id]
            request.fed = request.fed + 1 if request.fed else len(sequence.prompt.ids)
            request.hidden = shared.hidden[shared.offer.index(row_id)]
        self.free_row_ids += unused

    def _submit(self, sequence: DecoderSequence) -> _VllmRequest:
        from vllm import SamplingParams
        from vllm.sampling_params import RequestOutputKind

        *arrays, voices = prompt_rows([(sequence.prompt, 0, len(sequence.prompt.ids))])
        ids, indices = upload(arrays, self._graphs.device)
        x = embed_prompt(self.heads, ids, indices, voices[0] if voices else None)
        row_ids = [self.free_row_ids.pop() for _ in range(len(x))]
        self._shared.table[row_ids] = x
        request = self._requests[sequence] = _VllmRequest(f"r{next(_numbers)}", row_ids)
        settings = SamplingParams(
            temperature=0,
            max_tokens=None,
            ignore_eos=True,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        self.engine.add_request(request.id, {"prompt_token_ids": list(row_ids)}, settings)
        return request


def _describe(shape: Shape) -> dict[str, Any]:
    """Give the shape as a config of the transformers library."""
    if shape.rope is None:
        sizes = {"n_embd": shape.hidden, "n_layer": shape.layers, "n_head": shape.heads}
        sizes |= {"n_inner": shape.inner, "n_positions": shape.max_positions}
        more = {"activation_function": shape.activation, "layer_norm_epsilon": shape.epsilon}
        return {"model_type": "gpt2", **sizes, **more}
    kind = "qwen3" if shape.qk_norm else "qwen2" if shape.biased == {"qkv"} else "llama"
    return {
        "model_type": "mistral" if shape.window else kind,
        "hidden_size": shape.hidden,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_size,
        "intermediate_size": shape.inner,
        "rms_norm_eps": shape.epsilon,
        "max_position_embeddings": shape.max_positions,
        "rope_parameters": shape.rope.model_dump(exclude_unset=True)
        | {"rope_type": shape.rope.rope_type},
        "attention_bias": "o" in shape.biased,
        "sliding_window": shape.window,
        "tie_word_embeddings": False,
    }


def import_architecture(model_type: str) -> Any:
    module = import_module(f"vllm.model_executor.models.{model_type}")
    return getattr(module, ARCHITECTURES[model_type])


def _model_class(model_type: str, shared: _Shared, vocabulary: int) -> type:
    base: Any = import_architecture(model_type)

    class EmbeddingFed(base):  # type: ignore[misc]
        def load_weights(self, _: Iterable[tuple[str, Tensor]]) -> None:
            is_gpt2 = model_type == "gpt2"
            prefix = "transformer." if is_gpt2 else "model."
            super().load_weights((prefix + key, value) for key, value in shared.weights.items())
            shared.weights = dict(self.named_parameters())
            table = self.transformer.wte if is_gpt2 else self.model.embed_tokens
            shared.table = table.weight.data.zero_()

        def compute_logits(self, hidden: Tensor) -> Tensor:
            shared.hidden, rows = hidden.clone(), range(len(hidden))
            logits = hidden.new_zeros(len(hidden), vocabulary, dtype=torch.float32)
            logits[rows, [shared.offer[row % len(shared.offer)] for row in rows]] = 1
            return logits

    return EmbeddingFed


def _scheduler_class(shared: _Shared) -> type:
    from vllm.v1.core.sched.scheduler import Scheduler

    class ExternalScheduler(Scheduler):  # type: ignore[misc]
        """Runs only the batch that our scheduler chose. Other requests keep their cache."""

        running: list[Any]

        def schedule(self, *arguments: Any, **options: Any) -> Any:
            # vLLM adds a random ending to each id.
            parked = [
                r for r in self.running if r.request_id.partition("-")[0] not in shared.active
            ]
            self.running = [r for r in self.running if r not in parked]
            try:
                return super().schedule(*arguments, **options)
            finally:
                self.running += parked

    return ExternalScheduler
