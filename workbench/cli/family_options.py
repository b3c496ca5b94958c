"""Flags for the options that model families declare for themselves."""

from inspect import Parameter, Signature
from itertools import takewhile
from typing import Annotated, Any

from typer import CallbackParam, Context, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command


class WithFamilyOptions(TyperCommand):
    """The command finds their values in `context.meta["family_options"]`.

    Finding the options imports every family, and so torch. It is done only for an unknown flag,
    or for `--help` beside `--model`.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["family_options"] = {}
        known = {flag for param in self.params for flag in (*param.opts, *param.secondary_opts)}
        flags = {arg.partition("=")[0] for arg in takewhile("--".__ne__, args) if arg[:2] == "--"}
        if flags - known - {"--help"} or {"--help", "--model"} <= flags:
            self.params += _flags()
        return super().parse_args(ctx, args)


def _flags() -> list[Any]:
    from workbench.models.catalog import CATALOG, family_options

    def keep(context: Context, param: CallbackParam, value: object) -> None:
        context.meta["family_options"][param.name] = value

    def command(**_: object) -> None:
        """Typer makes options from a function's signature, so this one is given theirs."""

    parameters, panel = [], "Options of some models"
    for name, own in family_options(CATALOG.values()).items():
        flag = Option(
            help=own.description, callback=keep, expose_value=False, rich_help_panel=panel
        )
        # The chosen family converts a value, since two may give one name different types.
        kind: Any = Annotated[bool | None if own.type is bool else str | None, flag]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    app = Typer(add_completion=False)
    app.command()(command)
    return list(get_command(app).params)
