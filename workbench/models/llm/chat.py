"""A language model's tokenizer and chat template."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.configs import read_json
from workbench.models.loading.hub import Locate
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.tokenizer import SURROGATE, read_tokenizer

_ROLES = ("system", "user", "assistant")
_MAX_CHARS = 200_000


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    def __init__(self, locate: Locate) -> None:
        self.tokenizer = read_tokenizer(locate("tokenizer.json"))
        settings: dict[str, Any] = {}
        with suppress(MissingFileError):
            settings = read_json(locate("tokenizer_config.json"))
        self._template = settings.get("chat_template")
        if not isinstance(self._template, str):
            self._template = None
            with suppress(MissingFileError):
                self._template = locate("chat_template.jinja").read_text("utf-8", "replace")
        tokens = {key: value for key, value in settings.items() if key.endswith("_token")}
        self._names = {k: v.get("content") if isinstance(v, dict) else v for k, v in tokens.items()}
        added = self.tokenizer.get_added_tokens_decoder().values()
        specials = [re.escape(token.content) for token in added if token.special]
        self._special = re.compile("|".join(specials) or "(?!)")

    def encode(self, question: object, system: object, history: object) -> list[int]:
        """Give a conversation's tokens. A model with no template just continues the text."""
        messages = conversation(question, system, history)
        for message in messages:  # a user's text must not close its own turn
            message["content"] = self._special.sub(_defuse, message["content"])
        if self._template is None:
            return list(self.tokenizer.encode("\n".join(m["content"] for m in messages)).ids)
        return list(self.tokenizer.encode(self._render(messages), add_special_tokens=False).ids)

    def _render(self, messages: list[dict[str, str]]) -> str:
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        helpers = {"raise_exception": _refuse, "strftime_now": datetime.now().strftime}
        try:
            return sandbox.from_string(str(self._template)).render(
                self._names | helpers,
                messages=messages,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        except Exception as error:  # a template can raise anything
            raise WorkbenchError(
                f"The model's chat template refused: {one_line(error)}."
            ) from error


def conversation(question: object, system: object, history: object) -> list[dict[str, str]]:
    """Check what a caller gave, and give it as a list of messages."""
    if not isinstance(question, str) or not question.strip():
        raise WorkbenchError("The question is empty, or is not a str. Ask something.")
    if not isinstance(history, Sequence) or isinstance(history, str):
        raise WorkbenchError("The history must be a list of {'role': ..., 'content': ...}.")
    first = [] if system is None else [{"role": "system", "content": system}]
    messages = [*map(_checked, [*first, *history, {"role": "user", "content": question}])]
    if sum(len(message["content"]) + 1 for message in messages) > _MAX_CHARS:
        raise WorkbenchError(f"The conversation has over {_MAX_CHARS:,} characters. Shorten it.")
    return messages


def _defuse(match: re.Match[str]) -> str:
    return f"{match[0][0]} {match[0][1:]}"


def _checked(message: object) -> dict[str, str]:
    content = message.get("content") if isinstance(message, Mapping) else None
    if isinstance(message, Mapping) and message.get("role") in _ROLES and isinstance(content, str):
        return {"role": message["role"], "content": SURROGATE.sub("\ufffd", content)}
    raise WorkbenchError(
        f"Bad message {repr(message)[:60]}. "
        f"Give a 'role' of {', '.join(_ROLES)}, and a str as 'content'."
    )
