"""Whether an English word is a verb, judged by the closed classes and endings around it."""

import re

from workbench.text.sounds.terms import Term, word_set

ARTICLES = word_set("a an the my your his its our their whose every another no thy")
DETERMINERS = ARTICLES | word_set("this these those her some any each all both such several")
SUBJECTS = word_set("i we they you he she who")
OBJECTS = word_set(
    """me him us them it you itself himself herself themselves myself yourself ourselves yourselves
    everything something anything nothing everyone someone anyone everybody somebody anybody"""
)
MODALS = word_set(
    """will would shall should can could may might must cannot won't wouldn't shouldn't can't
    couldn't mustn't do does did don't doesn't didn't please let's gonna wanna gotta lets dont
    cant"""
)
BE = word_set(
    """be am is are was were been being isn't aren't wasn't weren't i'm you're we're they're it's
    that's he's she's there's what's become becomes became becoming seem seems seemed remain remains
    remained feel feels felt look looks looked stay stays stayed get gets got getting"""
)
HAVE = word_set("have has had having haven't hasn't hadn't i've you've we've they've")
FINITE = (
    word_set("is are was were isn't aren't wasn't weren't has have had hasn't haven't became")
    | MODALS
) - word_set("please let's lets")
PREPOSITIONS = word_set(
    """of in on at by for with from into onto under over between among through during without within
    against about after before across toward towards upon via per despite as than like near
    including beyond behind throughout around"""
)
CONJUNCTIONS = word_set("and or but nor slash")
_SUBORDINATORS = word_set("if when while because although though unless until since where whether")
_ADVERBS = word_set(
    """not never also just always often still then now even ever sometimes already only first
    further better rather either soon later thus therefore seldom instead again once both all
    sometime maybe perhaps eventually"""
)
_NOT_ADVERBS = word_set(
    """family supply assembly italy july ally rally reply monopoly anomaly daily weekly monthly
    yearly quarterly early likely unlikely friendly lovely costly deadly elderly holy ugly silly
    timely orderly lonely lively scholarly apply fly rely butterfly"""
)
_DEGREES = word_set("very more most less least too so quite pretty fairly highly relatively how")
_ADJECTIVES = word_set(
    """new old good bad great big small large little long short high low full own same other main
    major minor key real true false right wrong free fresh best worst last next second third final
    single double whole entire common rare heavy light strong weak sharp slight rapid steady huge
    wide broad close early late recent current former latter future prior public private human
    much many few several various certain different similar direct proper fair rough quick easy
    hard poor rich young nice fine deep raw pure severe regular popular modern simple complex
    white black red blue green top daily frequent widespread"""
)
_NUMBERS = word_set(
    """one two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty
    sixty seventy eighty ninety hundred thousand million billion percent"""
)
_ADJECTIVE_ENDING = re.compile(r"..(?:[^e]al|ic|ous|ive|[ai]ble|ful|less|ary|ish|ian|iest|teen)$")
_PLURAL = re.compile(r"(?:..[^sui']s|people|children|men|police|others)$")
_TAKES_A_BARE_VERB = word_set("help helps helped helping let make makes made watch see hear")
_TAKES_TWO_OBJECTS = word_set("give gives gave send sends sent show offer bring wish owe")
# Before "to" as a preposition.
_BEFORE_A_NOUN = word_set(
    """due prior according subject related relating next close compared similar addition contrary
    lead leads led leading back exposure exposed access response regard respect thanks opposed
    contributed contribute contributes belong belongs refer refers referred listen resistant
    vulnerable susceptible prone limited put promoted brought came come attributed linked"""
)
# Before "to" as the mark of an infinitive.
_BEFORE_A_VERB = word_set(
    """want wants wanted need needs needed going have has had try tries tried trying able unable how
    order like plan plans planned used time ready sure forget remember decided attempt attempted
    seek seeking continue continued began begin start started hard easy not way is was you me us him
    them required expected likely supposed allowed"""
)
_PARTICLES = word_set("up down out off away back together apart how what whether why")
_TIMES = word_set("day week month year time morning evening night season")  # "a record this year"
_OPENERS = word_set("so now then ok okay yes yeah well hey go")
_BEFORE_A_COMMAND = _SUBORDINATORS | _OPENERS | CONJUNCTIONS | {"to", "first"}


def is_adverb(term: Term) -> bool:
    low = term.low
    return low in _ADVERBS or (low.endswith("ly") and low not in _NOT_ADVERBS and not term.is_name)


def governor(term: Term) -> Term:
    """The word before, past any adverbs and a prefix such as "re-"."""
    before = term.before
    while is_adverb(before) or (before.gap_after == "-" and before.low in ("re", "pre", "co")):
        before = before.before
    return before


def is_plural(term: Term) -> bool:
    return bool(_PLURAL.search(term.low)) and term.low not in DETERMINERS | FINITE | PREPOSITIONS


def verb_score(term: Term, has_s: bool) -> float:
    """Above zero for a verb, and below for a noun or an adjective. Five is near certain."""
    is_prefixed = term.before.low in ("re", "pre", "co")
    if term.gap_after == "-" or (term.gap_before == "-" and not is_prefixed):
        return -6
    score = _left_score(term, has_s) + _right_score(term, has_s)
    return score - 2 * term.is_name


def _left_score(term: Term, has_s: bool) -> float:
    before = governor(term)
    low, has_adverb = before.low, before is not term.before
    is_possessive = low.endswith("'s") and low not in BE | MODALS
    if low in ARTICLES or is_possessive or term.gap_before == "' ":
        return -7
    if not low or low in _OPENERS or (low in CONJUNCTIONS and not before.position):
        return _opening_score(term, has_s) + has_adverb
    if low in MODALS or low.endswith(("'ll", "'d")):
        if before.before.low in ARTICLES or has_s:
            return -2
        is_question = before.is_first and low not in ("please", "don't", "let's") and not has_adverb
        return 0 if is_question else 6
    if low == "to":
        if has_s or before.before.low in _BEFORE_A_NOUN:
            return -5 if has_s else -1
        return 5 if has_adverb or before.before.low in _BEFORE_A_VERB else 3
    if low in SUBJECTS and not (low == "you" and before.before.low in _TAKES_TWO_OBJECTS):
        return 6
    if low in OBJECTS or low in ("her", "this", "that", "one"):
        if not has_s and before.before.low in MODALS | _TAKES_A_BARE_VERB:
            return 3 if low in OBJECTS else 0
        if has_s:
            return -2 if low == "her" else 4
        return 1 if low == "that" else -1 if low in OBJECTS else -4
    if low == "which":
        return 3
    if low in PREPOSITIONS or low in BE or low in HAVE or low in _DEGREES:
        return -5
    if low in CONJUNCTIONS:
        return _coordinated_score(before, has_s) + 2 * has_adverb
    if low in _TAKES_A_BARE_VERB and low.startswith("help"):
        return 3
    if low in DETERMINERS or low in _ADJECTIVES or low in _NUMBERS or low in _SUBORDINATORS:
        return 0 if has_adverb else -3
    if has_adverb:
        return -1 if low.endswith(("ed", "ing")) else 2
    if not before.is_name and (_ADJECTIVE_ENDING.search(low) or low.endswith(("ed", "ing"))):
        return -2.5
    if is_plural(before) != has_s or (before.is_name and before.before.low == "and"):
        return 1.5 if not has_s else 1  # it agrees with a subject
    return -2


def _opening_score(term: Term, has_s: bool) -> float:
    """A clause that opens with a bare verb is a command, unless another verb follows soon."""
    if has_s:
        return -2 if term.is_first else 0
    following = term.after
    for _ in range(4):
        if following.low in DETERMINERS | OBJECTS | SUBJECTS | _SUBORDINATORS | {"to", "that"}:
            break
        if following.low in FINITE:
            return -3
        following = following.after
    is_command = term.is_first or term.terms[0].low in _BEFORE_A_COMMAND
    return (1 if term.after.text else 0) if is_command else -0.5


def _coordinated_score(conjunction: Term, has_s: bool) -> float:
    """After "and", a word is of the kind of the one that it is joined to."""
    partner = conjunction.before
    if has_s:
        return 0
    governing = governor(partner).low
    if governing in MODALS | SUBJECTS or governing == "to":
        return 3
    if governing in ARTICLES | PREPOSITIONS and partner.low.endswith(("tion", "ment", "ity", "ce")):
        return -2
    earlier = conjunction.terms[max(0, conjunction.position - 8) : conjunction.position]
    return 0.5 if any(term.low in MODALS or term.low == "to" for term in earlier) else -0.5


def _right_score(term: Term, has_s: bool) -> float:
    after = term.after
    low = after.low
    if low in OBJECTS or low in DETERMINERS:
        return 1 if after.after.low in _TIMES else 4
    if low == "of":
        return -4
    if low in FINITE:
        return -3
    if low in _PARTICLES or low == "that" or low in _NUMBERS or low in ("more", "many", "other"):
        return 1.5
    if (low.endswith("ly") and is_adverb(after)) or (after.is_name and not term.is_name):
        return 1
    if not low or low in CONJUNCTIONS or low in PREPOSITIONS or low.endswith("ed"):
        return -0.5
    return 0
