"""Common abbreviations, and the periods that end no sentence."""

import unicodedata
from functools import cache

import regex

from workbench.text.english.abbreviations import NEVER_LAST
from workbench.text.segments import primary_language
from workbench.text.tokens import Context, SpokenForm

# With a period, an entry is read only with its period. With ! it may also end a sentence.
_SAID = {
    "de": """Dr. Doktor, Prof. Professor, Hr. Herr, Hrn. Herrn, Nr. Nummer, Str.! Straße,
        bzw. beziehungsweise, ca. circa, vgl. vergleiche, ggf. gegebenenfalls, evtl. eventuell,
        inkl. inklusive, exkl. exklusive, zzgl. zuzüglich, Abs. Absatz, Abb. Abbildung,
        Mio. Millionen, Mrd. Milliarden, z.B. zum Beispiel, d.h. das heißt, u.a. unter anderem,
        z.T. zum Teil, u.U. unter Umständen, i.d.R. in der Regel, usw.! und so weiter,
        etc.! et cetera, Tel. Telefon, Jh.! Jahrhundert, v.Chr.! vor Christus,
        n.Chr.! nach Christus, MwSt.! Mehrwertsteuer, Mr. Mister, Mrs. Misses, Ms. Miss""",
    "es": """Sr. señor, Sra. señora, Srta. señorita, Sres. señores, Dr. doctor, Dra. doctora,
        Dña. doña, Prof. profesor, Lic. licenciado, Ing. ingeniero, Ud.! usted, Uds.! ustedes,
        Vd.! usted, pág. página, págs. páginas, núm. número, n.o número, aprox.! aproximadamente,
        Av. avenida, Avda. avenida, tel. teléfono, EE.UU.! Estados Unidos, p.ej. por ejemplo,
        etc.! etcétera, a.C.! antes de Cristo, d.C.! después de Cristo, ext. extensión""",
    "fr": """M. monsieur, MM. messieurs, Mme madame, Mmes mesdames, Mlle mademoiselle,
        Mlles mesdemoiselles, Dr docteur, Drs docteurs, Dre docteure, Dres docteures,
        Pr professeur, St saint, Ste sainte, bd boulevard, env. environ, cf. confer, n° numéro,
        p.ex. par exemple, c.-à-d. c'est-à-dire, etc.! et cetera, tél. téléphone,
        av.J.-C.! avant Jésus-Christ, apr.J.-C.! après Jésus-Christ, av. avenue""",
    "it": """Sig. signor, Sig.ra signora, Dott. dottor, Dott.ssa dottoressa, Prof. professor,
        Prof.ssa professoressa, Ing. ingegner, Avv. avvocato, pag. pagina, tel. telefono,
        ecc.! eccetera, es. esempio, a.C.! avanti Cristo, d.C.! dopo Cristo, n° numero""",
    "pt": """Sr. senhor, Sra. senhora, Srta. senhorita, Dr. doutor, Dra. doutora, Prof. professor,
        Profa. professora, pág. página, Av. avenida, tel. telefone, n.o número, etc.! etcétera,
        p.ex. por exemplo, a.C.! antes de Cristo, d.C.! depois de Cristo, Ltda.! limitada""",
    "hi": "डॉ. डॉक्टर, प्रो. प्रोफ़ेसर, कि.मी. किलोमीटर, कि.ग्रा. किलोग्राम, ई.पू. ईसा पूर्व",
}
_LEFT_AS_TYPED = {
    "de": "Fr St",
    "nl": "dhr mevr dr prof bijv nr ca",
    "pl": "dr prof np ul tzw nr",
    "ru": "ул им др стр рис проф",
}
_DOTTED_ORDINALS = frozenset("cs da de et fi hr hu is lv no pl sk sl sr tr".split())
_INITIALS = regex.compile(r"\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}|[a-z]")
_MAX_TOKENS = 3


@cache
def _table(language: str) -> dict[str, tuple[str, bool]]:
    """Each one's words and whether it may end a sentence, also with a capital first letter."""
    table = {}
    for entry in filter(None, _SAID.get(language, "").split(",")):
        short, *words = entry.split()
        key, said = short.removesuffix("!"), " ".join(words)
        table[key] = table[key[0].upper() + key[1:]] = said, short.endswith("!")
        if language in ("es", "it", "pt"):
            table[key.lower()] = table[key]
    return table


def read(context: Context) -> SpokenForm | None:
    table, key, found = _table(primary_language(context.language)), "", None
    if context.core == "M" and context.before().is_capitalised and not context.before().trail:
        return None  # an initial
    for count in range(1, _MAX_TOKENS + 1):
        token = context.beyond(count - 1)
        has_period = token.trail.startswith(".")
        key += unicodedata.normalize("NFKC", token.core.replace("º", ".º").replace("..", "."))
        if entry := table.get(key) or (table.get(f"{key}.") if has_period else None):
            found = *entry, count
        key += "."
        if token.trail != "." or not any(each.startswith(key) and each != key for each in table):
            break
    if found is None:
        return None
    said, may_end, count = found
    if context.beyond(count - 1).trail != ".":
        return SpokenForm(said, count, takes_period=True)
    following = context.beyond(count)
    ends = not following.core or (may_end and following.is_capitalised)
    return SpokenForm(said, count, takes_period=not ends)


def keeps_period(context: Context) -> bool:
    """After an abbreviation, an initial, or an ordinal in a language that writes it so."""
    if not context.has_period or context.token.is_label:
        return False
    language, core = primary_language(context.language), context.core
    known = NEVER_LAST if language == "en" else _LEFT_AS_TYPED.get(language, "").split()
    entry = _table(language).get(f"{core}.") or _table(language).get(core)
    if (
        core in known
        or core.lower() in known
        or _INITIALS.fullmatch(core)
        or (entry and not entry[1])
    ):
        return bool(context.beyond().core)
    is_ordinal = language in _DOTTED_ORDINALS and core.isdecimal()
    is_letter = len(core) == 1 and core.islower()
    return (is_ordinal or is_letter) and context.beyond().core[:1].islower()
