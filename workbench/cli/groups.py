"""Lets commands share whole groups of options, which Typer would have each of them list."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Annotated, Any, ClassVar, get_args


@dataclass(frozen=True)
class Group:
    """Each field of a subclass is an option, which `--help` lists under `panel`."""

    panel: ClassVar[str]

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of each `Group` parameter, in place of that parameter."""
    groups: dict[str, type[Group]] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(kind := parameter.annotation, type) and issubclass(kind, Group):
            groups[name] = kind
            members = inspect.signature(kind).parameters.values()
            flat += [_in_panel(kind.panel, member) for member in members]
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**made, **given)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def _in_panel(panel: str, parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)  # other commands use the same option without a panel
    option.rich_help_panel = panel
    return parameter.replace(annotation=Annotated[kind, option])
