"""The page's modules and styles, inlined for documents that load nothing from a network."""

import base64
import re
from functools import cache
from importlib.resources import files
from urllib.parse import quote

STATIC = files("workbench") / "ui" / "static"
PLOTLY = files("plotly") / "package_data" / "plotly.min.js"
_IMPORT = re.compile(r'(?<=from ")\./([\w.-]+\.js)(?=")')
_UNESCAPED = " !$'()*+,/:;=>?@[]^`{|}"  # safe in a URL, a quoted string and an HTML attribute
_INCLUDE = re.compile(r"<!-- ([\w-]+\.html) -->")


@cache
def read_module(name: str) -> str:
    """A module's source, with each of its imports replaced by a data URL."""
    return _IMPORT.sub(lambda match: module_url(match[1]), (STATIC / name).read_text("utf-8"))


def module_url(name: str) -> str:
    """Not base64, which would grow by a third at each level of imports."""
    return f"data:text/javascript,{quote(read_module(name), _UNESCAPED)}"


def read_markup(name: str) -> str:
    """An HTML file, with each comment that names another replaced by that one."""
    return _INCLUDE.sub(lambda match: read_markup(match[1]), (STATIC / name).read_text("utf-8"))


def read_styles(*names: str) -> str:
    return "".join((STATIC / f"{name}.css").read_text("utf-8") for name in names)


def read_plotly() -> bytes:
    return PLOTLY.read_bytes()


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
