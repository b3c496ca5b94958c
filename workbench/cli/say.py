"""`workbench say`: text to an audio file."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from typer import Argument, Context, Option

import workbench
from workbench.cli import options
from workbench.cli.groups import with_groups
from workbench.cli.say_listen import Listening
from workbench.defaults import DEFAULT_WHISPER
from workbench.errors import WorkbenchError
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.files import decode_text, read_stream, read_text
from workbench.text.preview import preview, voices_named
from workbench.text.segmenter import check_length, empty_text, is_blank
from workbench.text.segments import Segment

if TYPE_CHECKING:
    from workbench import AudioChunk, Speech
    from workbench.models.contract import VoiceData

_LONG_TEXT_CHARS = 1000
_LANGUAGE_IN_NAME = re.compile(r"\b[a-z]{2,3}_[A-Z]{2}(?=-)")


@with_groups
def say(
    context: Context,
    text: Annotated[
        list[str] | None,
        Argument(help="What to say. Standard input if there is none.", show_default=False),
    ] = None,
    file: Annotated[Path | None, Option("--file", "-f", help="Read the text from a file.")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help=".wav, .mp3, .flac, .ogg, .opus, .m4a, .aac, .ulaw or .alaw"),
    ] = None,
    subtitles: Annotated[Path | None, Option(help="Also write this .srt or .vtt file.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the words that would be said, and load no model.")
    ] = False,
    phonemes: Annotated[
        bool, Option("--phonemes", help="With --dry-run, print each word's sounds too.")
    ] = False,
    dictionary: Annotated[
        Path | None, Option(help="A file of pronunciations, with lines like: nginx = engine ex")
    ] = None,
    normalize: Annotated[
        bool, Option(help="Spell out numbers and abbreviations, and take markup out.")
    ] = True,
    skip_code: Annotated[bool, Option("--skip-code", help="Leave code blocks out.")] = False,
    voice: options.Voice = None,
    language: options.Language = None,
    speed: Annotated[float | None, Option(help="From 0.25 to 4.")] = None,
    volume: Annotated[float, Option(help="Multiplies the loudness, by 0 to 4.")] = 1.0,
    level: Annotated[bool, Option(help="Bring the voice to the loudness of all others.")] = True,
    sample_rate: Annotated[
        int | None, Option(help="From 8000 to 48000. By default, the model's own.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same audio.")] = None,
    instructions: Annotated[
        str | None, Option(help="How to speak, for a model that takes instructions.")
    ] = None,
    listen: Annotated[
        bool, Option("--listen", help="Have Whisper list the sentences that it doubts.")
    ] = False,
    whisper_model: Annotated[str, Option(help="Whisper's hub id or folder.")] = DEFAULT_WHISPER,
    as_json: options.Json = False,
    *,
    chosen: options.EngineOptions,
) -> None:
    """Speak a text into an audio file, as in: workbench say "Hello." -o hello.wav

    Some models have options of their own. To see those too, give --help together with --model.
    """
    from workbench.audio.display import simulated_note
    from workbench.audio.files import check_paths, write_speech

    if phonemes and not dry_run:
        raise WorkbenchError("--phonemes only prints the sounds. Add --dry-run.")
    if output is not None and not dry_run:
        check_paths(output, subtitles, sample_rate)
        _check_not_overwritten([file, dictionary], [output, subtitles])
    elif not dry_run:
        raise WorkbenchError("There is nowhere to put the audio. Add -o FILE, such as -o out.wav.")
    elif listen:
        raise WorkbenchError("A dry run makes no audio to check. Leave out --listen or --dry-run.")
    entries = {}
    if dictionary:
        entries = parse_pronunciations(read_text(dictionary), repr(str(dictionary)))
    source = _gather_text(text, file)
    check_length(len(source))
    if is_blank(source):
        raise empty_text()
    if phonemes:
        pairs = workbench.pronounce(
            source,
            **_speaker_of(voice, language, chosen),
            normalize=normalize,
            pronunciations=entries,
            skip_code=skip_code,
        )
        print(json.dumps(pairs) if as_json else "\n".join(map("\t".join, pairs)))
        return
    if output is None or dry_run:
        language = language or _language_of(voice or chosen.model or "", chosen.model)
        _print_words(preview(source, language, normalize, entries, skip_code), as_json)
        return
    listening = Listening(whisper_model, chosen) if listen else None
    with workbench.Engine(voice=voice, **chosen.given()) as engine:
        for name in dict.fromkeys(voices_named(source, normalize, skip_code)):
            engine.bank.baker().check_named(name)  # now, and not an hour into a book
        speech = engine.speak(
            source,
            language=language,
            speed=speed,
            volume=volume,
            level=level,
            sample_rate=sample_rate,
            seed=seed,
            instructions=instructions,
            realtime=False,
            normalize=normalize,
            skip_code=skip_code,
            pronunciations=entries,
            **context.meta["family_options"],
        )
        chunks = _with_progress(speech, len(source))
        if listening:
            chunks = listening.watch(speech, chunks, entries)
        write_speech(output, chunks, speech.sample_rate, subtitles, keep_rate=bool(sample_rate))
    metrics, is_noise = speech.metrics, engine.model in engine.bank.models.dummies
    if speech.finish_reason == "length":
        logging.warning("The model ran on past its text and was cut off. Try another --seed.")
    if device := engine.simulated:
        logging.warning("%s", simulated_note(device.label))
    x_realtime = metrics.audio_s / (metrics.total_s or 1)
    if as_json:
        figures = {key: value for key, value in asdict(metrics).items() if key != "underrun_s"}
        figures |= {"x_realtime": x_realtime, "is_noise": is_noise}
        figures |= {"basis": device.basis if device else "measured", "is_simulated": bool(device)}
        figures |= {"listening": listening.as_json()} if listening else {}
        print(json.dumps({"output": str(output), **figures}))
    else:
        sound = "noise from dummy weights" if is_noise else "audio"
        pace = f"{x_realtime:.1f}× real time"
        if device:
            sound, pace = "silence", f"a simulated {pace} ({device.label})"
        print(f"{output}: {metrics.audio_s:.1f} s of {sound}, at {pace}")
        if listening:
            print(listening.as_text())


def _check_not_overwritten(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    for source, target in product(filter(None, inputs), filter(None, outputs)):
        if os.path.realpath(source) == os.path.realpath(target):
            raise WorkbenchError(f"{str(target)!r} is read and written. Choose another output.")


def _print_words(segments: Iterable[Segment], as_json: bool) -> None:
    texts = (segment.text for segment in segments if segment.words)
    for line in [json.dumps(list(texts))] if as_json else texts:
        print(line)


def _language_of(name: str, model: str | None) -> str:
    """A voice's language, from its saved file or its name, since a dry run opens no model."""
    from workbench.models.families.kokoro.voices import language_of

    name, saved = _main_voice(name, model)
    match = _LANGUAGE_IN_NAME.search(name)
    return saved.language if saved else match[0] if match else language_of(name)


def _speaker_of(
    voice: str | None, language: str | None, chosen: options.EngineOptions
) -> dict[str, Any]:
    """The arguments of `pronounce` for the model and the voice that would speak."""
    model = chosen.model or "piper"
    if voice:
        voice, saved = _main_voice(voice, chosen.model)
        if saved:
            voice, language = saved.network or None, language or saved.language
        if chosen.voices_dir and Path(chosen.voices_dir, f"{voice}.onnx").is_file():
            model = str(chosen.voices_dir)
    return {"model": model, "voice": voice, "language": language}


def _main_voice(name: str, model: str | None) -> tuple[str, "VoiceData | None"]:
    """A voice, or the largest part of a blend, with its data if it is a saved one."""
    from workbench.models.catalog import CATALOG, DEFAULT_MODEL
    from workbench.voicebank import files, recipes, store

    if recipes.is_blend(name) and not os.path.exists(name):
        name = max(recipes.parse_blend(name), key=lambda part: part[1])[0]
    saved = store.find(name, CATALOG.get(model or "", CATALOG[DEFAULT_MODEL]).family_name)
    if not (saved or _LANGUAGE_IN_NAME.search(name) or model in CATALOG):
        saved = store.find(name)
    return name, files.read_voice(saved).data if saved else None


def _gather_text(words: list[str] | None, file: Path | None) -> str:
    if words and file:
        raise WorkbenchError("There is both a text and --file. Give one of them.")
    if words and words != ["-"]:
        return decode_text(os.fsencode(" ".join(words)), "The text")  # whatever the locale
    if file and str(file) != "-":
        return read_text(file)
    if sys.stdin is None or (sys.stdin.isatty() and not words and not file):
        raise WorkbenchError("There is no text. Give it as an argument, with --file, or by a pipe.")
    return read_stream(sys.stdin.buffer, "standard input")


def _with_progress(speech: "Speech", total_chars: int) -> Iterator["AudioChunk"]:
    """A bar on a terminal, and a line for each tenth in a log."""
    if total_chars < _LONG_TEXT_CHARS:
        yield from speech
        return
    console = Console(stderr=True)
    columns = ("Speaking", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress:
        task, tenths = progress.add_task("", total=total_chars), 0
        for chunk in speech:
            yield chunk
            if chunk.words:
                done = chunk.words[-1].end_char
                progress.update(task, completed=done)
                if not console.is_terminal and 10 * done // total_chars > tenths:
                    tenths = 10 * done // total_chars
                    console.print(f"Speaking: {10 * tenths}%")
