"""What a document or a language model does not mean to be heard, and the warning for each."""

import regex

from workbench.text.tokens import CLOSERS

CITATION = "Skipped citation or footnote marks."
CODE = "Skipped a code block."
FRONT_MATTER = "Skipped the front matter."
HIDDEN = "Skipped an HTML comment, script or style."
MODELS_BLOCK = "Skipped a language model's reasoning or tool block."
NOT_CLOSED = "A block that is skipped, such as a comment, is not closed, and hid the rest."

MODELS_TAGS = """think thinking thought reasoning scratchpad tool_call tool_calls tool_use
    tool_response tool_result function_call function_calls function_results""".split()
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

# Each line must look like a setting, so that a text which opens with a rule does not wait.
FRONT_MATTER_BLOCK = regex.compile(
    r"(---|\+\+\+)\r?\n(?=[a-z][\w-]{0,40}(?::| ?=))"
    r"(?:(?:[\w-]{1,40}(?::| ?=)|[ \t#\[]|- )[^\r\n]{0,2000}\r?\n|\r?\n){1,200}\1(?=[\r\n])"
)
_REFERENCE = r"[1-9][0-9]{0,2}"
REFERENCES = rf"\[{_REFERENCE}(?:(?:, ?|[-–]){_REFERENCE}){{0,9}}(?=\])"
# After one of these, numbers in brackets are a part of the sentence.
_BEFORE_VALUES = frozenset(
    """a an and are array as at be becomes between by choose element enter equals for from get gives
    in index input interval into is item like list of on option or output over press prints range
    ref reference references result return returns see select sequence set shape size step than the
    to type unlike value values vector was were with""".split()
)
_HAS_POWERS = regex.compile(r"(?i)sin|cos|tan|log|sec|m[eè]t(?:er|re|ro)s?|inch(?:es)?|miles?|feet")
_ENDING = regex.compile(rf"(?r)(?P<word>\p{{L}}*)(?P<marks>[.,;:!?{CLOSERS}]*)$")


def is_citation(numbers: str, word_before: str) -> bool:
    """Whether numbers in brackets, with a space before them, refer to sources."""
    values = [*map(int, regex.findall("[0-9]+", numbers))]
    word = word_before.rstrip(f".,;!?{CLOSERS}")
    is_prose = word[-1:].isalnum() and word.lower() not in _BEFORE_VALUES and len(word) > 1
    return is_prose and values == sorted(set(values)) and values[:3] != [1, 2, 3]


def marks_a_footnote(word: str) -> bool:
    """Whether a raised number right after this much of a word is no exponent."""
    ending = _ENDING.search(word)
    assert ending
    if ending["marks"].strip(")") or regex.fullmatch(r"\(?(?:1[5-9]|20)[0-9]{2}\)?", word):
        return bool(word.strip("\"'"))
    return len(ending["word"]) > 2 and not _HAS_POWERS.fullmatch(ending["word"])
