"""What CLDR does not have: how a language says a time, a range, a cent and a fraction."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Words:
    point: str  # the decimal comma, or the point where that is the only mark
    period: str = ""  # where some regions write a decimal point
    plus: str = "plus"
    to: str = ""  # in a range
    over: str = ""  # in a fraction that has no name
    of: str = ""  # between a million and what is counted
    hour: str = "{h}"
    clock: str = "{h} {m}"
    after_clock: tuple[str, ...] = ()  # written after a time, and said as a part of it
    in_dates: str = ""  # between a day and its month, and a month and its year
    has_ordinal_first: bool = False  # the first of a month
    cents: dict[str, tuple[str, str]] = field(default_factory=dict)  # "" is for any dollar or peso
    with_cents: str = ""
    parts: dict[int, tuple[str, str]] = field(default_factory=dict)  # halves, thirds and quarters
    feminine: str = ""  # a pattern for the ends of feminine nouns
    masculine: str = ""  # and for the common exceptions
    not_nouns: str = ""  # common words after a number that it does not count


DATIVE = frozenset("ab an aus bei in mit nach seit von vor zu".split())  # German prepositions
WORDS = {
    "de": Words(
        "Komma",
        to="bis",
        over="durch",
        hour="{h} Uhr",
        clock="{h} Uhr {m}",
        after_clock=("Uhr", "h"),
        cents=dict.fromkeys(("", "EUR"), ("Cent", "Cent"))
        | {"GBP": ("Penny", "Pence"), "CHF": ("Rappen", "Rappen")},
        parts={2: ("halb", "halbe")},
        feminine="e|ung|heit|keit|ion|schaft|tät|ik|zahl|zeit|person|nacht|frau|stadt|mark",
        masculine="(?:^|ge)(?:name|junge|kunde|ende|auge|käse|bäude|mälde)|ampere|byte",
    ),
    "es": Words(
        "coma",
        period="punto",
        plus="más",
        in_dates="de",
        over="sobre",
        to="a",
        of="de",
        clock="{h} y {m}",
        after_clock=("h", "hs", "hrs", "horas"),
        cents={"": ("centavo", "centavos"), "EUR": ("céntimo", "céntimos")}
        | {"GBP": ("penique", "peniques")},
        with_cents="con",
        parts={2: ("medio", "medios"), 3: ("tercio", "tercios")},
        feminine="as?|[cs]i[oó]n(?:es)?|[dt]ad(?:es)?|ve(?:z|ces)|mujer(?:es)?|(?:noch|part|call)es?",
        masculine="(?:^d[ií]a|[^ul]ma|mapa|planeta|ista)s?",
        not_nouns="a al con de del e el en entre era es está hasta la las los menos más o para por "
        "que se sin sobre u y",
    ),
    "fr": Words(
        "virgule",
        to="à",
        over="sur",
        of="de",
        hour="{hours}",
        clock="{hours} {m}",
        after_clock=("h", "heures"),
        has_ordinal_first=True,
        cents={"": ("cent", "cents"), "GBP": ("penny", "pence")}
        | dict.fromkeys(("EUR", "CHF"), ("centime", "centimes")),
        parts={2: ("demi", "demis"), 3: ("tiers", "tiers"), 4: ("quart", "quarts")},
        feminine="(?:[st]ion|ée|ure|tte|[ae]nce|té|ine|lle|ie|ère|ute|onde|onne|page|aison|nuit"
        "|femme|place|pièce|chambre|tasse|fois|voix)s?",
        masculine="(?:musée|lycée|côté|été|comité|traité|domaine|mille|silence|caractère|monde)s?",
    ),
    "it": Words(
        "virgola",
        plus="più",
        over="su",
        to="a",
        of="di",
        clock="{h} e {m}",
        has_ordinal_first=True,
        cents=dict.fromkeys(("", "EUR"), ("centesimo", "centesimi")),
        with_cents="e",
        parts={2: ("mezzo", "mezzi")},
        feminine="a|[sz]ione|notte",
        masculine="[^i]ma|ista",
        not_nouns="a al alla con da del della di e il in la meno o per più su tra è",
    ),
    "pt": Words(
        "vírgula",
        plus="mais",
        in_dates="de",
        over="sobre",
        to="a",
        of="de",
        hour="{hours}",
        clock="{h} e {m}",
        after_clock=("h", "horas"),
        has_ordinal_first=True,
        cents=dict.fromkeys(("", "BRL"), ("centavo", "centavos"))
        | {"EUR": ("cêntimo", "cêntimos")},
        with_cents="e",
        parts={2: ("meio", "meios"), 3: ("terço", "terços")},
        feminine="as?|ç(?:ão|ões)|dades?|gem|gens|vez(?:es)?|mulher(?:es)?|(?:noit|part)es?",
        masculine="(?:^dia|[^ul]ma|mapa|planeta|ista)s?",
        not_nouns="a as da das era está na nas para pela pelas",
    ),
    "hi": Words(
        "दशमलव",
        plus="प्लस",
        to="से",
        over="बटा",
        hour="{h} बजे",
        clock="{h} बजकर {m} मिनट",
        after_clock=("बजे",),
        cents={"": ("सेंट", "सेंट"), "INR": ("पैसा", "पैसे")},
    ),
    "ca": Words("coma", plus="més", to="a", of="de"),
    "cs": Words("celá", to="až"),
    "da": Words("komma", to="til"),
    "el": Words("κόμμα", plus="συν", to="έως"),
    "fi": Words("pilkku"),
    "hu": Words("egész", plus="plusz"),
    "id": Words("koma", to="sampai"),
    "lv": Words("komats", to="līdz"),
    "nl": Words(
        "komma",
        to="tot",
        cents={"EUR": ("cent", "cent")},
        hour="{h} uur",
        clock="{h} uur {m}",
        after_clock=("uur",),
    ),
    "no": Words("komma", plus="pluss", to="til"),
    "pl": Words("przecinek", to="do"),
    "ro": Words("virgulă"),
    "ru": Words("запятая", plus="плюс"),
    "sk": Words("celá", to="až"),
    "sv": Words("komma", to="till"),
    "tr": Words("virgül", plus="artı"),
    "uk": Words("кома", plus="плюс"),
    "vi": Words("phẩy", plus="cộng", to="đến"),
}
