"""YAML as plain data, with one-line errors."""

import re
from typing import Any

import yaml

from workbench.errors import WorkbenchError, one_line

MAX_CHARS, _MAX_DEPTH = 100_000, 20
_SURROGATE = re.compile("[\ud800-\udfff]")


def _error_at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, node.start_mark)


class _StrictLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Limit the expanded size, since aliases and merge keys can make a short file endless."""
        chars, waiting = 0, [(node, 0)]
        while waiting:
            part, depth = waiting.pop()
            if depth > _MAX_DEPTH:
                raise _error_at(part, f"it is nested over {_MAX_DEPTH} deep")
            if (chars := chars + len(part.value) + 1) > 2 * MAX_CHARS:
                raise _error_at(part, "its aliases make it too long")
            if isinstance(part, yaml.MappingNode):
                waiting += [(inner, depth + 1) for pair in part.value for inner in pair]
            elif isinstance(part, yaml.SequenceNode):
                waiting += [(inner, depth + 1) for inner in part.value]
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            raise _error_at(node, f"the value is no {node.tag.rpartition(':')[2]}") from None
        if isinstance(value, int) and abs(value) >= 2**64:
            raise _error_at(node, "the number is too large")
        if isinstance(value, bytes) or (isinstance(value, str) and _SURROGATE.search(value)):
            raise _error_at(node, "the value is not text")
        return value

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the later of two equal keys win."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _error_at(key, f"the key {key.value[:60]!r} comes twice")
            seen.add(key.value)
        return node


def parse_yaml(text: str, name: str) -> object:
    if len(text) > MAX_CHARS:
        raise WorkbenchError(f"{name} has over {MAX_CHARS:,} characters, which is too many.")
    try:  # text that was copied from a web page is often indented with no-break spaces
        documents = [
            d for d in yaml.load_all(text.replace("\xa0", " "), _StrictLoader) if d is not None
        ]
    except yaml.MarkedYAMLError as error:
        where = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)[:200]
        problem = "YAML takes spaces, not tabs" if "'\\t'" in problem else problem
        raise WorkbenchError(f"{name} is not valid YAML{where}: {problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise WorkbenchError(f"{name} is not valid YAML: {one_line(error)}.") from None
    if len(documents) != 1:
        raise WorkbenchError(f"{name} {'has several documents' if documents else 'is empty'}.")
    return documents[0]


def to_yaml(data: object) -> str:
    """Uses escapes if the data has a character that reading would change, like U+00A0."""
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    return text if text.replace("\n", "").isprintable() else yaml.safe_dump(data, sort_keys=False)
