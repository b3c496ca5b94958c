"""Things that users can add by name: policies and models."""

import logging
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from itertools import count
from typing import Any, TypeVar

from workbench.errors import WorkbenchError, one_line

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


class Registry(MutableMapping[str, _T]):
    """Built-in names, then registered ones, then the entry points of installed packages.

    An entry point is imported only when it is looked up or listed. If that fails, looking it up
    raises a `WorkbenchError`, and listing leaves it out. `check` takes a plugin's name and the
    plugin, and gives the value for it or raises.
    """

    def __init__(
        self, kind: str, group: str, built_in: Mapping[str, _T], check: Callable[[str, Any], _T]
    ) -> None:
        self._kind, self._group, self.built_in, self._check = kind, group, built_in, check
        self._values = dict(built_in)
        self._registered: dict[str, object] = {}
        self._failures: dict[str, str] = {}
        self._unlisted: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def register(self, name: str, plugin: object) -> None:
        """It replaces an earlier plugin of that name, so that a notebook's cell can run again."""
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise WorkbenchError(
                f"{repr(name)[:80]} cannot name a {self._kind}. "
                "Use up to 64 letters, digits, _, . and -, starting with a letter or a digit."
            )
        if name in self.built_in:
            raise WorkbenchError(f"{name!r} is a built-in {self._kind}. Choose another name.")
        self[name], self._registered[name] = self._check(name, plugin), plugin

    def name_of(self, plugin: object) -> str | None:
        unlisted = [item for item in self._unlisted.items() if item[0] not in self._values]
        known = [*self.built_in.items(), *self._registered.copy().items(), *unlisted]
        return next((name for name, value in known if value == plugin), None)

    def add_unlisted(self, plugin: object, wanted: str) -> str:
        """Name a plugin that was passed as an object. The name lasts while the object does."""
        stem = re.sub(r"[^\w.-]", "", wanted, flags=re.ASCII).lstrip("_.-")[:56] or "custom"
        self._check(stem, plugin)
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        free = (name for name in names if name not in self)
        return next(name for name in free if self._unlisted.setdefault(name, plugin) is plugin)

    def names(self) -> list[str]:
        """The listed names, with no entry point imported."""
        return list(dict.fromkeys([*self._values.copy(), *self._installed]))

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        found = {point.name: point for point in entry_points(group=self._group)}
        for name in found.keys() & self.built_in.keys():
            _log.warning("The %s plugin %r has a built-in name, so is ignored.", self._kind, name)
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._unlisted or name in self._installed

    def __getitem__(self, name: str) -> _T:
        if name in self._values:
            return self._values[name]
        if (plugin := self._unlisted.get(name)) is not None:
            return self._check(name, plugin)
        point = self._installed[name]
        if name not in self._failures:
            try:
                self.register(name, point.load())
                return self._values[name]
            except (Exception, SystemExit) as error:
                self._failures[name] = (
                    f"The {self._kind} plugin {name!r} ({point.value}) cannot be loaded: "
                    f"{type(error).__name__}: {one_line(error)}. Update or uninstall its package."
                )
                _log.warning("%s", self._failures[name])
        raise WorkbenchError(self._failures[name])

    def __iter__(self) -> Iterator[str]:
        for name in self.names():
            try:
                self[name]
            except WorkbenchError:
                continue
            yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, name: str, value: _T) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name]
        self._registered.pop(name, None)
