"""Common abbreviations, and the periods that end no sentence."""

import unicodedata
from functools import cache

import regex

from workbench.text.english.abbreviations import NEVER_LAST
from workbench.text.segments import primary_language
from workbench.text.tokens import Context, SpokenForm

# With a period, an entry is read only with its period. With ! it may also end a sentence,
# with > it is read only before a number, and with < only after one.
_SAID = {
    "de": """Dr. Doktor, Prof. Professor, Hr. Herr, Hrn. Herrn, Nr. Nummer, Str.! Straße,
        bzw. beziehungsweise, ca. circa, vgl. vergleiche, ggf. gegebenenfalls, evtl. eventuell,
        inkl. inklusive, exkl. exklusive, zzgl. zuzüglich, Abs. Absatz, Abb. Abbildung,
        Mio. Millionen, Mrd. Milliarden, z.B. zum Beispiel, d.h. das heißt, u.a. unter anderem,
        z.T. zum Teil, u.U. unter Umständen, i.d.R. in der Regel, usw.! und so weiter,
        etc.! et cetera, Tel. Telefon, Jh.! Jahrhundert, v.Chr.! vor Christus,
        n.Chr.! nach Christus, MwSt.! Mehrwertsteuer, Mr. Mister, Mrs. Misses, Ms. Miss,
        S.> Seite, Art.> Artikel, Kap.> Kapitel, Bd.> Band, Tab.> Tabelle, max.> maximal,
        min.> mindestens, mind. mindestens, bspw. beispielsweise, bzgl. bezüglich, gem. gemäß,
        ggü. gegenüber, insb. insbesondere, lt. laut, geb. geboren, gest. gestorben, Aufl.! Auflage,
        Hrsg. Herausgeber, o.Ä.! oder Ähnliches, u.v.m.! und vieles mehr, v.a. vor allem,
        z.Zt. zur Zeit, s.o.! siehe oben, s.u.! siehe unten, Dipl.-Ing. Diplomingenieur,
        Hbf! Hauptbahnhof, OG< Obergeschoss, EL< Esslöffel, TL< Teelöffel""",
    "es": """Sr. señor, Sra. señora, Srta. señorita, Sres. señores, Dr. doctor, Dra. doctora,
        Dña. doña, Prof. profesor, Lic. licenciado, Ing. ingeniero, Ud.! usted, Uds.! ustedes,
        Vd.! usted, pág. página, págs. páginas, núm. número, n.o número, aprox.! aproximadamente,
        Av. avenida, Avda. avenida, tel. teléfono, EE.UU.! Estados Unidos, p.ej. por ejemplo,
        etc.! etcétera, a.C.! antes de Cristo, d.C.! después de Cristo, ext. extensión,
        art.> artículo, cap.> capítulo, p.> página, pp.> páginas, vol.> volumen, fig.> figura,
        s.> siglo, ss.> siglos, n° número, D.a doña, Sto. santo, Sta. santa,
        Gral. general, Pza. plaza, Ctra. carretera, esq. esquina, dpto. departamento,
        depto. departamento, izq.! izquierda, dcha.! derecha, Cía.! compañía, máx.! máximo,
        mín.! mínimo, hab.! habitantes, tfno. teléfono, c/ calle, s/n! sin número,
        cda.< cucharada, cdas.< cucharadas, cdta.< cucharadita, cdtas.< cucharaditas,
        mdp! millones de pesos, mdd! millones de dólares""",
    "fr": """M. monsieur, MM. messieurs, Mme madame, Mmes mesdames, Mlle mademoiselle,
        Mlles mesdemoiselles, Dr docteur, Drs docteurs, Dre docteure, Dres docteures,
        Pr professeur, St saint, Ste sainte, bd boulevard, env. environ, cf. confer, n° numéro,
        p.ex. par exemple, c.-à-d. c'est-à-dire, etc.! et cetera, tél. téléphone,
        av.J.-C.! avant Jésus-Christ, apr.J.-C.! après Jésus-Christ, av. avenue,
        p.> page, pp.> pages, art.> article, chap.> chapitre, vol.> volume, fig.> figure,
        Mgr monseigneur, Cie! compagnie, max.> maximum, hab.! habitants,
        RDV! rendez-vous, rdv! rendez-vous, SVP! s'il vous plaît, svp! s'il vous plaît,
        24h/24 vingt-quatre heures sur vingt-quatre, 7j/7 sept jours sur sept, 2nd second,
        c.< cuillère, 2nde seconde, 2de seconde""",
    "it": """Sig. signor, Sig.ra signora, Dott. dottor, Dott.ssa dottoressa, Prof. professor,
        Prof.ssa professoressa, Ing. ingegner, Avv. avvocato, pag. pagina, tel. telefono,
        ecc.! eccetera, es. esempio, a.C.! avanti Cristo, d.C.! dopo Cristo, n° numero,
        Sig.na signorina, Sigg. signori, Arch. architetto, On. onorevole, p.za piazza,
        p.zza piazza, v.le viale, c.so corso, dip. dipartimento, art.> articolo, cap.> capitolo,
        n.> numero, p.> pagina, pp.> pagine, vol.> volume, sec.> secolo, ca. circa,
        cfr. confronta""",
    "pt": """Sr. senhor, Sra. senhora, Srta. senhorita, Dr. doutor, Dra. doutora, Prof. professor,
        Profa. professora, pág. página, Av. avenida, tel. telefone, n.o número, etc.! etcétera,
        p.ex. por exemplo, a.C.! antes de Cristo, d.C.! depois de Cristo, Ltda.! limitada,
        art.> artigo, cap.> capítulo, p.> página, vol.> volume, séc. século, n° número, Sto. santo,
        Sta. santa, Eng. engenheiro, Exmo. excelentíssimo, Exma. excelentíssima,
        apto.> apartamento, aprox.! aproximadamente, ext.> extensão, máx.! máximo, mín.! mínimo""",
    "hi": """डॉ. डॉक्टर, प्रो. प्रोफ़ेसर, कि.मी. किलोमीटर, कि.ग्रा. किलोग्राम, ई.पू. ईसा पूर्व,
        इं. इंजीनियर, कु. कुमारी, पं. पंडित, स्व. स्वर्गीय, नं. नंबर, पृ. पृष्ठ""",
}
_LEFT_AS_TYPED = {
    "de": "Fr St sog",
    "nl": "dhr mevr dr prof bijv nr ca",
    "pl": "dr prof np ul tzw nr",
    "ru": "ул им др стр рис проф",
}
_DOTTED_ORDINALS = frozenset("cs da de et fi hr hu is lv no pl sk sl sr tr".split())
_INITIALS = regex.compile(r"\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}|[a-z]")
_NUMBER = regex.compile(r"[0-9].*|[IVX]+(?:[-–][IVX]+)?|x[ivx]+")
_STREET = regex.compile(r"(\p{Lu}[\p{L}-]+[Ss])tr")
_MAX_TOKENS = 3


@cache
def _table(language: str) -> dict[str, tuple[str, str]]:
    """Each one's words and its mark, also with a capital first letter."""
    table = {}
    for entry in filter(None, _SAID.get(language, "").split(",")):
        short, *words = entry.split()
        key, said = short.rstrip("!><"), " ".join(words)
        table[key] = table[key[0].upper() + key[1:]] = said, short.removeprefix(key)
        if language in ("es", "it", "pt"):
            table[key.lower()] = table[key]
    return table


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", regex.sub(r"\.?([ºª])", r".\1", text))


def expand(text: str, language: str) -> str:
    """The words for exactly this abbreviation, or none."""
    return _table(language).get(_plain(text), ("",))[0]


def read(context: Context) -> SpokenForm | None:
    table, key, found = _table(primary_language(context.language)), "", None
    if context.core == "M" and context.before().is_capitalised and not context.before().trail:
        return None  # an initial
    for count in range(1, _MAX_TOKENS + 1):
        token = context.beyond(count - 1)
        has_period = token.trail.startswith(".")
        key += _plain(token.core if count > 1 else context.core)
        if entry := table.get(key) or (table.get(f"{key}.") if has_period else None):
            found = *entry, count
        key += "."
        if token.trail != "." or not any(each.startswith(key) and each != key for each in table):
            break
    if context.has_period and (street := _STREET.fullmatch(context.core)) and "Str." in table:
        found = f"{street[1]}traße", "!", 1
    short, _, name = context.core.partition("-")
    if name[:1].isupper() and short in ("St", "Ste") and short in table:
        return SpokenForm(f"{table[short][0]}-{name}")
    if found is None:
        return None
    said, flag, count = found
    if flag == ">" and not _NUMBER.fullmatch(context.beyond(count).core):
        return None
    if flag == "<" and not context.before().core[-1:].isnumeric():
        return None
    if said == "Jahrhundert" and context.before(2).low == "des":
        said += "s"
    if context.beyond(count - 1).trail != ".":
        return SpokenForm(said, count, takes_period=True)
    following = context.beyond(count)
    ends = not following.core or (flag in ("!", "<") and following.is_capitalised)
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
