"""Strategies that spoil sound JSON messages."""

import json

from hypothesis import strategies as st

_PIECES = [
    *"a 9.,\n\0\\\"'<>/%{}():+é中😀\u202e\ufeff\ud800\udfff",
    "Hello. ",
    "seed:",
    "../",
    "1e999",
]
# Not `st.text`, which also draws the source's constants, and so names of things to download.
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=6).map("".join) | st.sampled_from(
    ["x" * 300, "9" * 5000, "é" * 100_001, "nan", "inf", "-1", "AAAA"]
)
_NUMBERS = st.sampled_from(
    [0, 1, -1, 3, 0.5, -0.0, 5e-324, 1e308, -1e308, 2**31, 2**63, -(2**64), 10**400]
    + [float(name) for name in ("nan", "inf", "-inf")]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | _NUMBERS | _TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXTS, inner, max_size=2),
    max_leaves=3,
)
# What `json.dumps` cannot write.
_RAW = ["1e999", "9" * 5000, "[" * 150 + "]" * 150, "[" * 50_000, '{"a":' * 5000 + "1" + "}" * 5000]
_HOLE = "a hole for raw JSON"


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


@st.composite
def spoiled(draw, message):
    """As text or as bytes, with one thing wrong: most often a value of the right type."""
    message = json.loads(json.dumps(message))
    holder, key = draw(st.sampled_from([*_places(message)]))
    match draw(st.sampled_from(["alike"] * 6 + ["any", "raw", "gone", "extra", "cut", "noise"])):
        case "alike":
            holder[key] = draw(_TEXTS if isinstance(holder[key], str) else _NUMBERS)
        case "any":
            holder[key] = draw(_VALUES)
        case "raw":
            holder[key] = _HOLE
        case "gone":
            del holder[key]
        case "extra":
            message[draw(_TEXTS)] = draw(_VALUES)
        case "cut":
            return json.dumps(message)[: draw(st.integers(0, 40))]
        case "noise":
            return draw(st.binary(max_size=20) | st.sampled_from(_RAW) | _VALUES.map(json.dumps))
    text = json.dumps(message).replace(f'"{_HOLE}"', draw(st.sampled_from(_RAW)))
    if draw(st.integers(0, 4)) == 4:
        return json.dumps(message, ensure_ascii=False).encode(errors="surrogatepass")
    return text


def sound_or_spoiled(messages):
    chosen = st.sampled_from(messages)
    return chosen.map(json.dumps) | chosen.flatmap(spoiled)
