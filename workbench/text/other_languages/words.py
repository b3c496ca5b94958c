"""What CLDR does not have: how a language says a time, a range, a cent, a fraction and a sign."""

from dataclasses import dataclass, field

MASCULINE, FEMININE = "cardinal-masculine", "cardinal-feminine"  # CLDR's forms


@dataclass(frozen=True, slots=True)
class Words:
    point: str  # the decimal comma, or the point where that is the only mark
    period: str = ""  # a decimal point, where the comma is usual
    has_whole_decimals: bool = False  # 3,25 is "three comma twenty-five"
    plus: str = "plus"
    to: str = ""  # in a range
    one_in_ranges: str = ""  # in "one to two days", if it is not as in counting
    against: str = ""  # in a score or a ratio
    times: tuple[str, ...] = ()  # for 1x, and for more with {} for the number
    has_x_scores: bool = False  # 2 x 1
    over: str = ""  # in a fraction that has no name
    of: str = ""  # between a million or a fraction and what is counted
    elided_of: str = ""  # before a vowel
    signs: dict[str, str] = field(default_factory=dict)  # in addresses and in arithmetic
    corrections: tuple[tuple[str, str, str], ...] = ()  # to CLDR: a form, a pattern, its mending

    hour: str = "{h}"
    clock: str = "{h} {m}"
    long_clock: str = "{hours} {minutes} {and_} {seconds}"
    hour_form: str = "numbering"
    minute_form: str = "numbering"
    after_clock: tuple[str, ...] = ()  # written after a time, and said as a part of it
    clock_with_word: str = ""  # where that word changes the reading
    has_spaced_clock: bool = False  # 9 h 30

    in_dates: str = ""  # between a day and its month, and a month and its year
    day_form: str = "numbering"
    has_ordinal_first: bool = False  # the first of a month
    has_years_in_hundreds: bool = False  # which suits a count too
    decade: str = "{}"

    currency_noun: int | None = None  # which word of a currency's name is said for its sign
    cents: dict[str, tuple[str, str]] = field(default_factory=dict)  # "" is for any dollar or peso
    with_cents: str = ""
    short_scales: dict[str, int] = field(default_factory=dict)
    is_percent_a_noun: bool = False  # so that a number agrees with it
    has_phone_pairs: bool = False  # two digits of a phone number are said as one number

    parts: dict[int, tuple[str, str]] = field(default_factory=dict)  # halves, thirds and quarters
    half_a: tuple[str, ...] = ()  # before a noun: masculine, feminine, neuter
    and_a_half: tuple[str, ...] = ()  # where it follows the noun, as in "a litre and a half"
    last_ordinal_numeral: int = 0  # a king's or a century's higher numeral is said as a cardinal


def _signs(names: str) -> dict[str, str]:
    return dict(zip(". @ / - _ = × ÷ < > ≈".split(), names.split(", "), strict=True))


WORDS = {
    "de": Words(
        "Komma",
        period="Punkt",
        to="bis",
        one_in_ranges="ein",
        against="zu",
        times=("einmal", "{}mal"),
        over="durch",
        signs={"de": "D E"}
        | _signs(
            "Punkt, ät, Schrägstrich, Bindestrich, Unterstrich, gleich, mal, geteilt durch, "
            "kleiner als, größer als, ungefähr"
        ),
        hour="{h} Uhr",
        clock="{h} Uhr {m}",
        long_clock="{h} Uhr {minutes} {and_} {seconds}",
        hour_form=MASCULINE,
        after_clock=("Uhr", "h"),
        has_years_in_hundreds=True,
        currency_noun=-1,
        cents=dict.fromkeys(("", "EUR"), ("Cent", "Cent"))
        | {"GBP": ("Penny", "Pence"), "CHF": ("Rappen", "Rappen")},
        short_scales={"tsd": 10**3},
        is_percent_a_noun=True,
        parts={2: ("halb", "halbe")},
        half_a=("ein halber", "eine halbe", "ein halbes"),
    ),
    "es": Words(
        "coma",
        period="punto",
        has_whole_decimals=True,
        plus="más",
        times=("una vez", "{} veces"),
        to="a",
        against="a",
        over="sobre",
        of="de",
        signs=_signs(
            "punto, arroba, barra, guion, guion bajo, igual a, por, entre, menor que, mayor que, "
            "aproximadamente"
        ),
        corrections=(
            ("ordinal", "octingésim", "octingentésim"),
            (FEMININE, r"ientos(?=(?: (?!mill|bill)\w+){0,3} mil\b(?!.*illones))", "ientas"),
        ),
        clock="{h} y {m}",
        hour_form=FEMININE,
        after_clock=("h", "hs", "hrs", "horas"),
        in_dates="de",
        currency_noun=0,
        cents={"": ("centavo", "centavos"), "EUR": ("céntimo", "céntimos")}
        | {"GBP": ("penique", "peniques")},
        with_cents="con",
        parts={2: ("medio", "medios"), 3: ("tercio", "tercios")},
        half_a=("medio", "media"),
        and_a_half=("medio", "media"),
        last_ordinal_numeral=10,
    ),
    "fr": Words(
        "virgule",
        period="point",
        has_whole_decimals=True,
        to="à",
        against="à",
        times=("une fois", "{} fois"),
        over="sur",
        of="de",
        elided_of="d'",
        signs=_signs(
            "point, arobase, slash, tiret, tiret bas, égale, fois, divisé par, inférieur à, "
            "supérieur à, environ"
        ),
        hour="{hours}",
        clock="{hours} {m}",
        minute_form=FEMININE,
        after_clock=("h", "heures"),
        has_spaced_clock=True,
        has_ordinal_first=True,
        decade="années {}",
        currency_noun=0,
        cents={"": ("cent", "cents"), "GBP": ("penny", "pence")}
        | dict.fromkeys(("EUR", "CHF"), ("centime", "centimes")),
        short_scales={"mds": 10**9, "mrd": 10**9},
        has_phone_pairs=True,
        parts={2: ("demi", "demis"), 3: ("tiers", "tiers"), 4: ("quart", "quarts")},
        half_a=("un demi", "une demi"),
        and_a_half=("demi", "demie"),
        last_ordinal_numeral=1,
    ),
    "it": Words(
        "virgola",
        period="punto",
        has_whole_decimals=True,
        plus="più",
        times=("una volta", "{} volte"),
        to="a",
        against="a",
        over="su",
        of="di",
        signs=_signs(
            "punto, chiocciola, barra, trattino, trattino basso, uguale a, per, diviso, minore di, "
            "maggiore di, circa"
        ),
        clock="{h} e {m}",
        hour_form=FEMININE,
        has_ordinal_first=True,
        currency_noun=0,
        cents=dict.fromkeys(("", "EUR"), ("centesimo", "centesimi")),
        with_cents="e",
        short_scales={"mld": 10**9, "mrd": 10**9},
        parts={2: ("mezzo", "mezzi")},
        half_a=("mezzo", "mezza"),
        and_a_half=("mezzo", "mezza"),
        last_ordinal_numeral=3999,
    ),
    "pt": Words(
        "vírgula",
        period="ponto",
        has_whole_decimals=True,
        plus="mais",
        times=("uma vez", "{} vezes"),
        has_x_scores=True,
        to="a",
        against="a",
        over="sobre",
        of="de",
        signs=_signs(
            "ponto, arroba, barra, hífen, underline, igual a, vezes, dividido por, menor que, "
            "maior que, cerca de"
        ),
        hour="{hours}",
        clock="{h} e {m}",
        hour_form=FEMININE,
        after_clock=("h", "horas"),
        in_dates="de",
        has_ordinal_first=True,
        currency_noun=0,
        cents=dict.fromkeys(("", "BRL"), ("centavo", "centavos"))
        | {"EUR": ("cêntimo", "cêntimos")},
        with_cents="e",
        parts={2: ("meio", "meios"), 3: ("terço", "terços")},
        half_a=("meio", "meia"),
        and_a_half=("meio", "meia"),
        last_ordinal_numeral=10,
    ),
    "hi": Words(
        "दशमलव",
        plus="प्लस",
        to="से",
        against=" ",  # no word
        over="बटा",
        signs=_signs("डॉट, एट, स्लैश, हाइफ़न, अंडरस्कोर, बराबर, गुणा, भाग, <, >, लगभग"),
        corrections=(("ordinal-feminine", "वी$", "वीं"),),
        hour="{h} बजे",
        clock="{h} बजकर {m} मिनट",
        long_clock="{h} बजकर {minutes} {seconds}",
        clock_with_word="{h} {m} बजे",
        after_clock=("बजे",),
        has_years_in_hundreds=True,
        currency_noun=-1,
        cents={"": ("सेंट", "सेंट"), "EUR": ("सेंट", "सेंट"), "INR": ("पैसा", "पैसे")}
        | {"GBP": ("पेनी", "पेंस")},
    ),
    "ca": Words(
        "coma",
        has_whole_decimals=True,
        plus="més",
        to="a",
        of="de",
        elided_of="d'",
        corrections=(("", "-cent ", "-cents "),),
        currency_noun=0,
    ),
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
        hour="{h} uur",
        clock="{h} uur {m}",
        after_clock=("uur",),
        has_years_in_hundreds=True,
        cents={"EUR": ("cent", "cent")},
    ),
    "no": Words("komma", plus="pluss", to="til"),
    "pl": Words("przecinek", to="do"),
    "ro": Words("virgulă"),
    "ru": Words("запятая", plus="плюс", day_form="ordinal-neuter"),
    "sk": Words("celá", to="až"),
    "sv": Words("komma", to="till"),
    "tr": Words("virgül", plus="artı"),
    "uk": Words("кома", plus="плюс", day_form="ordinal-neuter"),
    "vi": Words("phẩy", plus="cộng", to="đến"),
}
