"""`workbench models`."""

import json
import shutil
import textwrap
from typing import Any

from workbench.cli import options
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.sizes import show

_KEYS = ("name", "description", "hub_id", "licence", "verified")
_LANGUAGE_MODEL = (
    DEFAULT_LANGUAGE_MODEL,
    "The language model that answers questions",
    DEFAULT_LANGUAGE_MODEL,
    "Apache-2.0",
    "real weights on a CPU; not yet run on a GPU",
)


def models(as_json: options.Json = False) -> None:
    """List the models, with what is downloaded of each."""
    from workbench.check.verified import verifications
    from workbench.models.catalog import CATALOG
    from workbench.models.loading import hub

    rows = [*([getattr(e, key) for key in _KEYS] for e in CATALOG.values()), _LANGUAGE_MODEL]
    records: list[dict[str, Any]] = [dict(zip(_KEYS, row, strict=True)) for row in rows]
    for record in records:
        more = CATALOG[record["name"]].more_repos if record["name"] in CATALOG else ()
        repos = filter(None, [record["hub_id"], *more])  # a plugin has none
        size = record["downloaded_bytes"] = sum(map(hub.downloaded_bytes, repos))
        record["path"] = str(hub.cache_folder(record["hub_id"])) if size else None
        record["verified_here"] = [each.sentence for each in verifications(record["name"])]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    for record in records:
        _describe(record)


def _describe(record: dict[str, Any]) -> None:
    """Print one model as a paragraph, since five columns of sentences do not fit a terminal."""
    lines = [
        f"{record['description']}.",
        f"From {record['hub_id'] or 'a plugin'}. Licence: {record['licence']}.",
        f"Tested on {record['verified']}.",
        *record["verified_here"],
    ]
    width, indent = max(40, shutil.get_terminal_size().columns), "    "
    wrapper = textwrap.TextWrapper(width, indent, indent, break_on_hyphens=False)
    print(record["name"], *map(wrapper.fill, lines), sep="\n")
    if record["path"]:  # on one line, to copy
        print(f"{indent}Downloaded: {show(record['downloaded_bytes'])}, in {record['path']}")
    print()
