"""ChatTTS's weights, and its three phases. A frame is a hidden state: codes only feed back."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
from workbench.models.families.chattts.config import ChatTtsConfig
from workbench.models.families.chattts.footprint import CONTEXT_FRAMES, MAX_CHUNK_FRAMES, MAX_TOKENS
from workbench.models.families.chattts.heads import Heads
from workbench.models.families.chattts.options import ChatTtsOptions
from workbench.models.families.chattts.stream import ChatTtsStream, VocoderState
from workbench.models.families.chattts.text import (
    SPEAKER_ROW,
    PromptBuilder,
)
from workbench.models.families.chattts.vocoder import (
    FRAME_SAMPLES,
    LOOKAHEAD_FRAMES,
    SAMPLE_RATE,
    Vocoder,
    VocoderChunk,
)
from workbench.models.loading.checkpoint import open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase

_PENALISED_STEPS = 16


class ChatTtsRunner(AutoregressiveRunner[ChatTtsStream]):
    def __init__(
        self, name: str, config: ChatTtsConfig, locate: Locate | None, placement: Placement
    ) -> None:
        shape, limits = config.shape(), batch_limits(placement, MAX_CHUNK_FRAMES, CONTEXT_FRAMES)
        super().__init__(
            name, placement, shape, SAMPLE_RATE, FRAME_SAMPLES, limits, is_dummy=not locate
        )
        path = locate("asset/tokenizer/tokenizer.json") if locate else None
        self._config, self.prompts = config, PromptBuilder(path, config.num_text_tokens)
        self._text_end = self.prompts.controls["[Ebreak]"]
        files = embed, decoder, vocos, llama = [
            open_checkpoint(locate, self.device, f"asset/{stem}")
            for stem in ("Embed", "Decoder", "Vocos", "gpt/model")
        ]
        with inference(self.device):
            self.heads = Heads(WeightReader(embed, "", self.dtype), config, self._text_end)
            self.vocoder = Vocoder(decoder, vocos, config.hidden_size)
            llama.skip(["embed_tokens."])  # Llama's own table, which the model never uses
            self.load_backend(WeightReader(llama, "", self.dtype), self.heads, MAX_TOKENS)
        for file in files:
            file.finish()

    def open(self, speaker: Tensor, language: str, options: ChatTtsOptions) -> ChatTtsStream:
        return ChatTtsStream(self, self.prompts, speaker, language, options)

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.heads, self.backend.weights), Phase.VOCODER: self.vocoder}

    def dummy_stream(self) -> ChatTtsStream:
        speaker = torch.zeros(self._config.hidden_size, dtype=self.dtype, device=self.device)
        return self.open(speaker, "en", ChatTtsOptions(top_k=0, seed=0, refine=True))

    def prompt(self, stream: ChatTtsStream, passage: Passage) -> Tensor:
        rows = self.heads.embed_text(stream.prompt_tokens(passage))
        if not stream.is_refining:
            rows[SPEAKER_ROW] = stream.speaker
        return rows

    def step(
        self, streams: list[ChatTtsStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        codes, rows, hidden, sums, *text = self.backend.step(
            sequences, x, *self._head_inputs(streams)
        )
        check_finite(sums)
        tokens, results = text[0].tolist() if text else [], []
        for n, (stream, frame) in enumerate(zip(streams, codes.tolist(), strict=True)):
            state = stream.passages[0].state
            if stream.is_refining and tokens[n] == self._text_end:
                draft = replace(state, written=tuple(self.prompts.retokenize(state.written)))
                results.append(StepOutput(None, state=draft, is_last=True))
            elif stream.is_refining:
                draft = replace(state, written=(*state.written, tokens[n]))
                results.append(StepOutput(None, self.heads.embed_text([tokens[n]])[0], draft))
            elif self._config.num_audio_tokens - 1 in frame:
                results.append(StepOutput(None, is_last=True))
            else:  # cloned, since a view would keep the whole batch's hidden states alive
                results.append(
                    StepOutput(hidden[n].clone(), rows[n], (*state, frame)[-_PENALISED_STEPS:])
                )
        return results

    def _head_inputs(self, streams: list[ChatTtsStream]) -> list[Tensor]:
        """Give the arguments of `Heads.__call__` that follow the hidden states."""
        config, count = self._config, len(streams)
        groups, codes = config.num_vq, config.num_audio_tokens
        words = config.num_text_tokens if any(stream.is_refining for stream in streams) else 0
        noise, text_noise = torch.ones(count, groups, codes), torch.ones(count, words)
        penalties, may_end = torch.ones(count, groups, codes), []
        for n, stream in enumerate(streams):
            passage, seed = stream.passages[0], [stream.seed, stream.steps]
            may_end.append([bool(stream.is_refining or passage.frames) and not self.is_dummy])
            if stream.is_refining:
                text_noise[n] = draw_noise(seed, words)
                continue
            noise[n] = draw_noise(seed, groups, codes)
            if passage.state:  # a code is penalised once for each recent occurrence
                latest = torch.tensor(passage.state).T
                penalty = stream.sampling.repetition_penalty
                penalties[n].scatter_(1, latest, penalty, reduce="multiply")
        samplings, size = [stream.sampling for stream in streams], max(codes, words)
        choices = [to_settings(samplings, size), to_ranks(samplings, size, count)]
        choices += [torch.tensor(may_end), penalties, noise]
        return [*choices, text_noise] if words else choices

    def decode(
        self, batch: Sequence[tuple[ChatTtsStream, int]]
    ) -> tuple[list[Tensor], list[VocoderState]]:
        states, chunks = [], {}
        for n, (stream, count) in enumerate(batch):
            passage = stream.passages[0]
            state = passage.vocoder or VocoderState(torch.zeros(0, device=self.device))
            if not state.is_flushed:
                fed = min(len(passage.frames), passage.vocoded + count + LOOKAHEAD_FRAMES)
                is_last = passage.is_generated and fed == len(passage.frames)
                new = passage.frames[state.fed : fed]  # empty if the only new token was the end
                frames = torch.stack(new) if new else passage.frames[0][None][:0]
                chunks[n] = VocoderChunk(frames, state.tails, is_last)
                state = replace(state, fed=fed, is_flushed=is_last)
            states.append(state)
        made = self.vocoder([*chunks.values()]) if chunks else []
        for n, (samples, tails) in zip(chunks, made, strict=True):
            joined = torch.cat([states[n].samples, samples])
            states[n] = replace(states[n], samples=joined, tails=tails)
        cuts = [(s, count * FRAME_SAMPLES) for s, (_, count) in zip(states, batch, strict=True)]
        return (
            [state.samples[:cut] for state, cut in cuts],
            [replace(state, samples=state.samples[cut:].clone()) for state, cut in cuts],
        )
