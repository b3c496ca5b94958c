"""`workbench convert`."""

from pathlib import Path
from typing import Annotated, Protocol, runtime_checkable

from typer import Argument, Option

from workbench.errors import WorkbenchError


@runtime_checkable
class Converter(Protocol):
    """A family's class has these if its checkpoints are published in a training format."""

    converts: tuple[str, ...]  # their suffixes

    def convert(
        self, source: Path, folder: Path, codec: Path | None, tokenizer: str | None
    ) -> None: ...


def convert(
    source: Annotated[Path, Argument(help="The published checkpoint, such as a .nemo archive.")],
    folder: Annotated[Path, Argument(help="The folder to make. It must not exist.")],
    codec: Annotated[Path | None, Option(help="The codec's checkpoint, if it has its own.")] = None,
    tokenizer: Annotated[
        str | None, Option(help="A folder or a hub id. By default the checkpoint's.")
    ] = None,
) -> None:
    """Turn a training checkpoint into a model folder, with no loss of precision."""
    from workbench.models.catalog import CATALOG

    families: list[object] = [entry.family() for entry in CATALOG.built_in.values()]
    converters = {s: f for f in families if isinstance(f, Converter) for s in f.converts}
    if source.suffix not in converters:
        raise WorkbenchError(
            f"{str(source)!r} is not a kind of file that needs converting "
            f"({', '.join(converters)}). Give it to --model as it is."
        )
    converters[source.suffix].convert(source, folder, codec, tokenizer)
    print(f"Wrote {folder}. Use it with --model.")
