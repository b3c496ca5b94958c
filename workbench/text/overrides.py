"""Gives a token the reading that its markup asks for, once the voice's language is known."""

from collections.abc import Callable
from dataclasses import replace

from workbench.text import latex, say_as
from workbench.text.dictionary import Dictionary
from workbench.text.english.formulas import say_formula
from workbench.text.normalizer import Normalizer
from workbench.text.segments import TextRules, Word, primary_language
from workbench.text.token_builder import MAX_WORD_CHARS
from workbench.text.tokens import Block, Break, SpokenForm, Token, make_token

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
    text, ipa = override.text, override.ipa if rules.reads_ipa else ""
    if override.ipa and not ipa:
        warn(
            "This model reads no IPA, so a word was said as it is spelled."
            if text
            else "This model reads no IPA, so some was skipped. Write it as [word](/wɜːd/)."
        )
    if override.kind:
        rewritten = say_as.rewrite(text, override.kind, override.format, rules.language, before.low)
        if rewritten is None:
            warn(f"Some text could not be said as {override.kind}, and was read as usual.")
        text = rewritten or text
    words = [
        make_token(word[at : at + MAX_WORD_CHARS])
        for word in text.split()
        for at in range(0, len(word), MAX_WORD_CHARS)
    ]
    normalizer = Normalizer(
        rules.language, rules.spells_out or bool(override.kind), _NO_ENTRIES, [before]
    )
    said = normalizer.feed([*(words if ipa else map(clean, words)), Break(Block.SENTENCE)])
    spoken = " ".join(word.spoken for word in said if isinstance(word, Word))
    spoken = spoken.rstrip(".") or ipa
    if spoken and override.is_possessive:
        spoken, ipa = f"{spoken}'s", ipa and _possessive(ipa)
    return replace(token, form=SpokenForm(spoken, ipa=ipa))


def _possessive(ipa: str) -> str:
    return ipa + ("ɪz" if ipa[-1] in "szʃʒʧʤ" else "s" if ipa[-1] in "ptkfθ" else "z")
