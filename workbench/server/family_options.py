"""Checks the options that a model's family declares for itself, as a client sends them."""

from collections.abc import Collection, Mapping
from functools import partial

from pydantic import ValidationError

from workbench.engine.aio import in_thread
from workbench.errors import WorkbenchError
from workbench.models.catalog import family_options
from workbench.server.parsing import bad_input
from workbench.server.service import Service
from workbench.server.unknown_fields import check_can_ignore

MAX_OPTION_CHARS = 4096


async def unknown_names(
    service: Service, model: str, given: Collection[str], own_fields: Collection[str]
) -> list[str]:
    """The names that no family declares. It raises for one that must not be ignored."""

    def find() -> list[str]:
        declared = service.models[model].family().family_options()
        if not declared.keys() >= set(given):  # only then are all families imported
            declared = family_options(service.models.values())
        unknown = [name for name in given if name not in declared]
        for name in unknown:
            check_can_ignore(name, [*own_fields, *declared])
        return unknown

    return await in_thread(find) if given else []


async def check_family_options(
    service: Service, model: str, given: Mapping[str, object]
) -> dict[str, object]:
    """The options to give to `engine.speak`. Another family's is an error, unless it is false."""
    if not given:
        return {}
    await in_thread(partial(_check_names, service, model, given))
    family = service.models[model].family()
    own = {name: value for name, value in given.items() if name in family.family_options()}
    for name, value in given.items():
        if name not in own and value is not False:
            raise no_such_option(model, name)
        if isinstance(value, str) and len(value) > MAX_OPTION_CHARS:
            problem = f"Bad {name}: it has over {MAX_OPTION_CHARS:,} characters."
            raise WorkbenchError(problem).about(name)
    try:
        family.options_type.model_validate(own, strict=True)
    except ValidationError as invalid:
        # An error with no field may involve the common options, so it is left to the engine.
        if (first := invalid.errors()[0])["loc"]:
            raise bad_input(first, "options", skip=0) from None
    return own


def no_such_option(model: str, field: str) -> WorkbenchError:
    return WorkbenchError(f"The model {model} has no {field}. Leave it out.").about(field)


def _check_names(service: Service, model: str, given: Mapping[str, object]) -> None:
    """Refuse a name that no family declares. Others could be arguments of `engine.speak`."""
    own = service.models[model].family().family_options()
    for name in given:
        if name not in own and name not in family_options(service.models.values()):
            raise bad_input({"type": "extra_forbidden", "loc": [name], "msg": ""}, "body", skip=0)
