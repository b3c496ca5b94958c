"""Gives a token the reading that its markup asks for, once the voice's language is known."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

from workbench.text import latex, say_as
from workbench.text.dictionary import Dictionary
from workbench.text.english.formulas import say_formula
from workbench.text.normalizer import Normalizer
from workbench.text.segments import TextRules, Word, primary_language
from workbench.text.sounds.ipa import possessive, problem_with
from workbench.text.token_builder import MAX_WORD_CHARS
from workbench.text.tokens import SAYABLE, Block, Break, Override, SpokenForm, Token, make_token

_NO_ENTRIES = Dictionary({})


def with_formula_said(token: Token, language: str) -> Token:
    assert token.formula
    typed, inside = token.formula
    source, ending = latex.split_ending(inside)
    say = say_formula if primary_language(language) == "en" else latex.in_signs
    said = make_token(token.typed.replace(typed, say(latex.parse(source)) + ending, 1))
    return replace(token, lead=said.lead, core=said.core, trail=said.trail)


def with_override_said(
    token: Token,
    before: Token,
    rules: TextRules,
    clean: Callable[[Token], Token],
    warn: Callable[[str], None],
) -> Token:
    """`clean` takes out the letters that the voice cannot read."""
    assert token.override
    override = token.override
    text, ipa = override.text, _usable_ipa(override, rules, warn)
    if override.kind:
        rewritten = say_as.rewrite(text, override.kind, override.format, rules.language, before)
        if rewritten is None:
            warn(f"Some text could not be said as {override.kind}, and was read as usual.")
        text = rewritten or text
    parts = (textwrap.wrap(word, MAX_WORD_CHARS) for word in text.split())
    tokens = [make_token(part) for word in parts for part in word]
    spells_out = rules.spells_out or bool(override.kind)
    normalizer = Normalizer(rules.language, spells_out, _NO_ENTRIES, [before])
    said = normalizer.feed([*(tokens if ipa else map(clean, tokens)), Break(Block.SENTENCE)])
    spoken = " ".join(word.spoken for word in said if isinstance(word, Word)).rstrip(".")
    if ipa and not SAYABLE.search(spoken):
        spoken = ipa
    if spoken and override.is_possessive:
        spoken, ipa = f"{spoken}'s", ipa and possessive(ipa)
    return replace(token, form=SpokenForm(spoken, ipa=ipa))


def _usable_ipa(override: Override, rules: TextRules, warn: Callable[[str], None]) -> str:
    if not override.ipa:
        return ""
    problem = problem_with(override.ipa) if rules.reads_ipa else "This model reads no IPA."
    if not problem:
        return override.ipa
    if override.text:
        warn(f"{problem} Its word was read as it is spelled.")
    else:
        warn(f"{problem} It was skipped, since it has no word, as in [word](/wɜːd/).")
    return ""
