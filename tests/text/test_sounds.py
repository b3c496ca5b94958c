import random
import re
from pathlib import Path

import pytest

from benchmarks.heteronyms import nearest, sounds_at
from workbench import WorkbenchError, spoken
from workbench.text import espeak
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.phonemes import phonemize
from workbench.text.preview import preview
from workbench.text.segments import Segment, Word
from workbench.text.sounds import heteronym_phrases
from workbench.text.sounds.heteronym_table import HETERONYMS
from workbench.text.sounds.ipa import to_espeak_notation

LINES = Path(__file__).with_name("heteronyms.txt").read_text(encoding="utf-8").splitlines()
SENTENCES = [line.split(" | ") for line in LINES if not line.startswith("#")]


def sounds(marked, voice="en-us", pronunciations=None, use_rules=True):
    """The sounds of the word between stars."""
    at = marked.index("*")
    for segment in preview(marked.replace("*", ""), voice, True, pronunciations):
        phonemes = phonemize(segment, voice, use_rules=use_rules)
        for word, span in zip(segment.words, phonemes.spans, strict=True):
            if word.start <= at < word.end:
                return phonemes.symbols[span.start : span.stop]
    raise AssertionError(marked)


def test_heteronyms_follow_their_context():
    assert [text for text, part in SENTENCES if part not in sounds(text)] == []


def test_espeak_alone_gets_many_of_those_wrong():
    assert sum(part not in sounds(text, use_rules=False) for text, part in SENTENCES) > 30


@pytest.mark.parametrize(
    ("text", "american", "british"),
    [
        ("The *record* fell.", "ɹˈɛkɚd", "ɹˈɛkɔːd"),
        ("Please *close* it.", "klˈoʊz", "klˈəʊz"),
        ("We made *progress*.", "pɹˈɑːɡɹɛs", "pɹˈəʊɡɹɛs"),
        ("*Tear* it.", "tˈɛɹ", "tˈeəɹ"),
        ("The *NZ* team", "ˌɛnzˈiː", "ˌɛnzˈɛd"),
        ("You are *excused*.", "ɛkskjˈuːzd", "ɛkskjˈuːzd"),
        ("It is *decreasing*.", "dᵻkɹˈiːsɪŋ", "dɪkɹˈiːsɪŋ"),
        ("He *objects* to it.", "əbdʒˈɛkts", "əbdʒˈɛkts"),
    ],
)
def test_each_accent_has_its_own_sounds(text, american, british):
    assert (sounds(text), sounds(text, "en-gb")) == (american, british)


@pytest.mark.parametrize(("voice", "accent"), [("en-us", 0), ("en-gb", -1)])
def test_espeak_reads_the_whole_of_every_entry(voice, accent):
    """It stops at a name that it does not know, and says nothing of it."""
    for word, entry in HETERONYMS.items():
        codes = [each.split("|")[accent] for each in (entry.usual, entry.other)]
        usual, other = espeak.each_to_ipa([f"[[{code}S]]" for code in codes], voice, False)
        assert usual != other, word
        assert all(each.count("ˈ") == 1 and each.endswith("ʃ") for each in (usual, other)), word


def test_every_phrase_belongs_to_a_heteronym_and_compiles():
    for word in {*heteronym_phrases.USUAL, *heteronym_phrases.OTHER}:
        assert word in HETERONYMS
        assert sounds(f"Zip *{word}* zip.")


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("Choose option *A* or option B.", "ˈeɪ"),
        ("*A* is first.", "ˈeɪ"),
        ("I got an *A* today.", "ˈeɪ"),
        ("Pick *a*, b or c.", "ˈeɪ"),
        ("If *5a* + 1 = 6, stop.", "fˈaɪv ˈeɪ"),
        ("Let *a* = 2.", "ˈeɪ"),
        ("Try Plan *A* First", "ˈeɪ"),
        ("*A* dog barked.", "ɐ"),
        ("How To Build *A* House", "ɐ"),
        ('He said: "*A* dog."', "ɐ"),
        ("It is *a* to-do list.", "ɐ"),
        ("That is *a* plus for us.", "ɐ"),
        ('It is *a* "feature".', "ɐ"),
        ("It costs $5 *a* day.", "ɐ"),
        ("It is *a* must.", "ɐ"),
        ("The nurse started an *IV* drip.", "ˌaɪvˈiː"),
        ("Open it in *vi* now.", "vˌiːˈaɪ"),
        ("Our *ETA* is noon.", "ˌiːtˌiːˈeɪ"),
        ("We use *AWS*.", "ˌeɪdˌʌbəljˌuːˈɛs"),
        ("Two *ETFs* fell.", "ˌiːtˌiːˈɛfs"),
        ("The *EPA's* rule", "ˌiːpˌiːˈeɪz"),
        ("An *ASTM* test", "ˌeɪˌɛstˌiːˈɛm"),
        ("She joined *IEEE* in May.", "ˈaɪ tɹˈɪpəl ˈiː"),
        ("She joined *NASA*.", "nˈæs."),
        ("It is *JSON*.", "dʒˈeɪs.*"),
        ("Add more *RAM*.", "ɹˈæm"),
        ("DROP *IT* NOW!", "ɪt"),
        ("HELP *US*!", ".?ʌs"),
        ("I said STOP *IT* right now.", "ɪ[tɾ]"),
        ("Call the *IT* desk.", "ˌaɪtˈiː"),
        ("The *US* GDP rose.", "jˌuːˈɛs"),
        ("CALL THE *FBI*!", "ˌɛfbˌiːˈaɪ"),
        ("That is *SO* good.", "s.oʊ"),
        ("*Shhh*, the baby is asleep.", "ʃ+"),
        ("*Brr*, shut the window.", "bˈɜː"),
        ("*Mm-hmm*, yes.", "əm hˈʌm"),
        ("Use *ssh* here.", "ˌɛsˌɛsˈeɪtʃ"),
        ("It is 5 *PST*.", "pˌiːˌɛstˈiː"),
        ("*Pleeease* stop.", "plˈiːz"),
        ("That is *goooood*.", "ɡˈʊd"),
        ("*NOOO*!", "nˈoʊ"),
        ("*W-what*?", "wə wˈʌt"),
        ("*Th-th-that* one.", "ðə ðə ð.?æt"),
        ("I *c-can't*.", "kə kˈænt"),
        ("The *c-city*.", "sə sˈɪɾi"),
        ("She is vitamin *D-deficient*.", "dˈiː.*"),
        ("Run a *t-test*.", "tˈiːtˈɛst"),
        ("A *T-shirt*.", "tˈiːʃˈɜːt"),
    ],
)
def test_letters_acronyms_and_written_speech(text, pattern):
    assert re.fullmatch(pattern, sounds(text))


def test_capitals_in_a_respelling_are_not_spelled():
    assert sounds("*Suzanne*", pronunciations={"Suzanne": "soo-ZAN"}) == "sˈuːzˈæn"


def test_only_the_chosen_words_are_fixed():
    (segment,) = preview("Close the AWS tab, Ngo.", "en", True, {"Ngo": "/ŋoʊ/"})
    assert phonemize(segment, "en-us").fixed == {0, 2, 4}
    assert phonemize(segment, "de").fixed == {4}


def test_a_text_cannot_write_espeaks_own_phonemes():
    phonemes = phonemize(Segment((Word("[[S]]", "[[S]]", 0, 5),)), "en-us")
    assert phonemes.symbols == "ˈɛs"


def test_a_chosen_word_keeps_its_sounds_among_any_others():
    rng = random.Random(0)
    others = """the "quoted" (aside) well-known dog's 12 end, so; — AWS-based “yes” it""".split()
    for count in (*range(30), 70):
        before = rng.choices(others if count < 70 else ["WWW"], k=count)
        word = rng.choice(["{}", '"{}"', "({})", "{},", "“{}”", "'{}'"]).format("ETA")
        text = " ".join([*before, word.replace("ETA", "*ETA"), *rng.choices(others, k=3)])
        assert sounds(text) == "ˌiːtˌiːˈeɪ", text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("təˈmɑːtəʊ", "təmˈɑːtoʊ"),
        ("tə'mA.tO", "təmˈeɪtoʊ"),
        (",ɛn.dʒɪn'ɛks", "ˌɛndʒɪnˈɛks"),
        ("gri:n", "ɡɹˈiːn"),
        ("ˈt͡ʃɝʧ", "tʃˈɜːtʃ"),
        ("bed", "bˈɛd"),
        ("ˈnju ˈjɔrk", "njˈuː jˈɔːɹk"),
        ("ðə", "ðə"),
    ],
)
def test_ipa_is_taken_as_people_write_it(given, expected):
    assert to_espeak_notation(given, "en-us", tied=False) == expected


@pytest.mark.parametrize("voice", ["en-us", "en-gb"])
@pytest.mark.parametrize(
    ("word", "given"), [("boat", "boʊt"), ("boat", "bəʊt"), ("cat", "kæt"), ("cat", "kat")]
)
def test_ipa_gets_the_symbols_of_the_voices_accent(voice, word, given):
    assert to_espeak_notation(given, voice, tied=True) == espeak.to_ipa(word, voice, tied=True)


def test_ipa_has_espeaks_ties_and_another_language_keeps_its_r():
    assert to_espeak_notation("ˈdʒoʊk", "en-us", tied=True) == espeak.to_ipa("joke", "en-us", True)
    assert to_espeak_notation("ˈpero", "es", tied=False) == "pˈero"


@pytest.mark.parametrize("voice", ["en-us", "en-gb", "de", "fr", "es", "ru", "hi"])
def test_a_dictionarys_ipa_is_said_in_any_language(voice):
    entries = parse_pronunciations("Word,IPA\nSiobhan,/ʃɪˈvɔːn/", "a file")
    assert sounds("1 *Siobhan*, 2", voice, entries) == "ʃɪvˈɔːn"


def test_ipa_fits_its_neighbours_and_its_possessive():
    entries = {"herb": "/ɜːb/", "Ngo": "/ŋoʊ/"}
    assert sounds("*The* herb", "en-gb", entries) == "ðɪ"
    assert sounds("*The* herb", "en-gb") == "ðə"
    assert sounds("*Ngo's* cat", "en-us", entries) == "ŋˈoʊz"


def test_a_model_without_phonemes_reads_the_word_of_an_ipa_entry():
    entries = {"nginx": "/ˌɛndʒɪnˈɛks/"}
    assert spoken("Try nginx, or nginx-plus.", pronunciations=entries) == [
        "Try nginx, or nginx-plus."
    ]


@pytest.mark.parametrize(
    ("ipa", "cause"), [("/k@t/", "'@'"), ("/kæt3/", "'3'"), ("/ˈ/", "no sound")]
)
def test_a_dictionary_refuses_what_is_no_ipa(ipa, cause):
    with pytest.raises(WorkbenchError, match=f"'cat'.*{cause}"):
        spoken("A dog.", pronunciations={"cat": ipa})


def test_the_benchmark_tells_the_sounds_apart():
    record = {"noun": "'ɹɛkɚd", "verb": "ɹə'kɔːɹd"}
    text = "Please record-keep, and record it."
    assert nearest(sounds_at(text, 24, "record", "en-us", phonemize), record) == "verb"
    assert nearest(sounds_at(text, 7, "record", "en-gb", phonemize), record) == "noun"
    assert nearest("klˈoʊ", {"adjective": "'kloʊs", "verb": "'kloʊz"}) is None
