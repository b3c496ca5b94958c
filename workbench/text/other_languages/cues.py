"""The words beside a number that settle how it is read."""

from dataclasses import dataclass
from functools import cached_property

import regex


class Cue:
    """Whole words in any case, also after an elided article. Each is a pattern."""

    def __init__(self, words: str = "(?!)") -> None:
        self._words = words

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return regex.compile("|".join(self._words.split()), regex.I)

    def __contains__(self, word: str) -> bool:
        return bool(self._pattern.fullmatch(word.rpartition("'")[2]))


_NONE = Cue()
_GREEK = (
    "(?:.*(?:gra|ble|iste)|te|idio|cli|poe|dra|esque|sche|diplo|s[ií]nto|fantas|dile|aro|cine)mas?"
)


@dataclass(frozen=True, slots=True)
class Cues:
    nouns: Cue = _NONE  # what a word that is counted looks like
    plurals: Cue = _NONE
    not_nouns: Cue = _NONE
    homographs: Cue = _NONE  # words that look like a unit's symbol or a short month
    feminine: Cue = _NONE  # nouns, by their endings
    masculine: Cue = _NONE  # the common exceptions
    neuter: Cue = _NONE
    before_masculine: Cue = _NONE  # articles and the like, in the singular
    before_feminine: Cue = _NONE
    before_times: Cue = _NONE
    measure_words: Cue = _NONE  # these make a decimal of what looks like a time
    before_days: Cue = _NONE
    before_years: Cue = _NONE
    before_decades: Cue = _NONE
    before_codes: Cue = _NONE  # a number that is said digit by digit
    labels: Cue = _NONE  # a number after one counts nothing, as after "chapter"
    ranked: Cue = _NONE  # nouns that often follow an ordinal
    centuries: Cue = _NONE
    starters: Cue = _NONE  # with a capital, these begin a sentence, and are no noun or name
    kings: Cue = _NONE
    queens: Cue = _NONE


CUES = {
    "de": Cues(
        nouns=Cue(r"(?-i:\p{Lu})[-\p{L}]+"),
        plurals=Cue(".+"),
        feminine=Cue(
            """.*(?:e|ung|heit|keit|ion|schaft|tät|ik|zahl|zeit|person|nacht|frau|stadt|mark)
            .*(?:zwiebel|kartoffel|tafel|nummer|fahrt|tür|hand|mail|datei|antwort|nachricht)"""
        ),
        masculine=Cue("name junge kunde euro dollar cent .*(?:käse|tag|monat|meter|liter|punkt)"),
        neuter=Cue(
            """.*(?:jahr|kilo|gramm|pfund|glas|prozent|dutzend|stück|chen|brot|bund|ampere|byte)
            ei .*ende auge gebäude gemälde"""
        ),
        before_times=Cue("um gegen"),
        measure_words=Cue("Euro Dollar Franken Prozent.* Punkte? .*meter Grad Sekunden"),
        before_days=Cue("am vom zum den dem der ab bis seit"),
        before_decades=Cue("die den der"),
        before_codes=Cue("tel telefon .*nummer hotline fax plz postleitzahl pin .*code"),
        labels=Cue(
            """abb abs absatz akt anlage art artikel band bd folge gleis kap kapitel klasse linie nr
            nummer phase platz punkt raum schritt seite stufe szene teil typ version zimmer §"""
        ),
        ranked=Cue(
            """Jahrhunderts? Jh Platz Rang Stock OG Etage Klasse Auflage .*liga Geburtstag Quartal
            Kapitel Weltkriege?s? Advent Halbzeit Halbjahr Minute Spieltag Runde Semester Lebensjahr
            Preis FC Mannschaft Jahrestag Sinfonie Versuch"""
        ),
        starters=Cue(
            """Aber Als Am Auch Bei Da Danach Dann Das Der Die Dies Doch Du Ein Eine Er Es Ich Ihr
            Im In Man Mit Nach Sein Seine Sie So Und Was Wenn Wer Wie Wir"""
        ),
        kings=Cue(
            """Alexander August Benedikt Charles Clemens Eduard Ferdinand Franz Friedrich Georg
            Gregor Gustav Heinrich Innozenz Iwan Jakob Johann Johannes Joseph Karl Konrad Leo
            Leopold Ludwig Maximilian Napoleon Nikolaus Otto Paul Peter Philipp Pius Ramses Richard
            Rudolf Wilhelm"""
        ),
        queens=Cue("Elisabeth Elizabeth Isabella Katharina Margrethe Maria"),
    ),
    "es": Cues(
        nouns=Cue(r"(?-i:\p{Ll})+"),
        plurals=Cue(".+s"),
        not_nouns=Cue(
            """a al como con contra de del desde e el en entre era es está fue ha hacia hasta la las
            los menos más no o para pero por que se será sin sobre son tras u y"""
        ),
        feminine=Cue(
            """.*as? .*[cs]i[oó]n(?:es)? .*[dt]ad(?:es)? ve(?:z|ces) mujer(?:es)? fotos? manos?
            (?:noch|part|call|clas|tard|llav|seri|especi|fas|sed|nav|torr|fuent)es? ley(?:es)?
            (?:regi|reuni|opini)(?:ón|ones) im[aá]gen(?:es)? flor(?:es)?"""
        ),
        masculine=Cue(f"{_GREEK} (?:d[ií]a|mapa|planeta|.*ista|lempira|córdoba|balboa)s?"),
        homographs=Cue("ha"),
        before_masculine=Cue("el del al un su este"),
        before_feminine=Cue("la una esta"),
        before_times=Cue("las?"),
        measure_words=Cue("hectáreas libras millas pulgadas toneladas"),
        before_days=Cue("el del al día"),
        before_years=Cue("en desde hasta año"),
        before_decades=Cue("los años"),
        before_codes=Cue(
            """tel tfno teléfono móvil celular ll[aá]m[ae].* marca marque whatsapp fax postal pin
            pedido"""
        ),
        labels=Cue(
            """acto anexo art artículo año canal cap capítulo escena fase grupo habitación libro
            línea nivel n.?[º°] núm número parte paso puerta pág página sala tipo tomo título
            versión vol volumen"""
        ),
        ranked=Cue("aniversario año curso grado lugar piso premio puesto semestre trimestre"),
        centuries=Cue("siglos? ss?"),
        starters=Cue("A Al El En Era Es Fue La Las Los No Pero Por Se Su Sus Un Una Y"),
        kings=Cue(
            """Alejandro Alfonso Benedicto Carlos Clemente Eduardo Enrique Federico Felipe Fernando
            Francisco Gregorio Guillermo Inocencio Jaime Jorge José Juan León Luis Mohamed Moctezuma
            Napoleón Nicolás Pablo Pedro Pío Ramsés Ricardo Sancho"""
        ),
        queens=Cue("Ana Catalina Cleopatra Isabel Juana Margarita María"),
    ),
    "fr": Cues(
        nouns=Cue(r"(?-i:\p{Ll})+"),
        plurals=Cue(".+[sx]"),
        not_nouns=Cue("a au aux contre dans de des du en entre est et la le les ou par pour sur à"),
        feminine=Cue(
            """.*(?:[st]ion|ée|ure|tte|[ae]nce|té|ine|lle|ie|ère|ute|onde|onne|aison)s?
            (?:page|nuit|femme|place|pièce|chambre|tasse|livre|pomme|gousse|tranche|boîte)s?
            (?:victime|erreur|couleur|valeur|école|classe|carte|ligne|table|chose|phrase|porte)s?
            rues? (?:étape|équipe|entreprise|réponse|commune|banque|langue|offre|visite|dose)s?
            fois voix"""
        ),
        masculine=Cue("(?:musée|lycée|côté|été|comité|traité|domaine|mille|silence|caractère)s?"),
        before_days=Cue("le du au"),
        before_years=Cue("en depuis dès"),
        before_decades=Cue("les des années"),
        before_codes=Cue("tél téléphone appele[rz] portable fax pin commande dossier"),
        labels=Cue(
            """acte an annexe art article chambre chap chapitre ligne livre n[°o] niveau numéro page
            partie phase porte salle scène titre tome type version voie vol volume étape"""
        ),
        centuries=Cue("siècles? s"),
        starters=Cue("Elle En Il La Le Les Mais Sa Ses Son Un Une"),
        kings=Cue(
            """Albert Alexandre Benoît Charles François Frédéric Guillaume Henri Jean Jean-Paul
            Louis Léon Léopold Napoléon Nicolas Paul Philippe Pie Pierre Richard"""
        ),
        queens=Cue("Catherine Elizabeth Isabelle Marie [EÉ]lisabeth"),
    ),
    "it": Cues(
        nouns=Cue(r"(?-i:\p{Ll})+"),
        plurals=Cue(".+[ei]"),
        not_nouns=Cue(
            "a al alla che con da del della di e era ha il in la ma meno nella o per più su tra è"
        ),
        feminine=Cue(".*a .*[sz]ione notte"),
        masculine=Cue(f"{_GREEK} .*gramma .*ista"),
        homographs=Cue("ha set"),
        before_masculine=Cue("il al del nel dal sul un suo"),
        before_feminine=Cue("la alla della nella dalla sulla una sua"),
        before_times=Cue("alle dalle ore le"),
        before_days=Cue("il dal al del"),
        before_years=Cue("nel dal del al"),
        before_decades=Cue("anni"),
        before_codes=Cue("tel telefono cellulare chiama.* fax cap pin ordine"),
        labels=Cue(
            """allegato art articolo atto binario canto cap capitolo fase libro linea livello n
            numero pag pagina parte scena tipo titolo tomo vol volume"""
        ),
        ranked=Cue("anniversario anno classificato piano posto premio secolo trimestre"),
        centuries=Cue("secol[oi] sec"),
        starters=Cue("Era Fu Il In La Le Ma Nel Un Una"),
        kings=Cue(
            """Alessandro Benedetto Bonifacio Carlo Clemente Emanuele Enrico Federico Ferdinando
            Filippo Francesco Giorgio Giovanni Giulio Gregorio Innocenzo Leone Luigi Napoleone
            Nicola Paolo Pietro Pio Riccardo Sisto Umberto Urbano"""
        ),
        queens=Cue("Caterina Elisabetta Giovanna Isabella Maria"),
    ),
    "pt": Cues(
        nouns=Cue(r"(?-i:\p{Ll})+"),
        plurals=Cue(".+s"),
        not_nouns=Cue(
            """a ao as com contra da das de do dos e em entre era está foi mais menos na nas no nos
            o os ou para pela pelas por que à às é"""
        ),
        feminine=Cue(
            """.*as? .*[çs](?:ão|ões) .*dades? .*ge(?:m|ns) vez(?:es)? (?:mulh|colh)er(?:es)?
            (?:noit|part|tard|fas|equip|chav)es? fotos? mãos?"""
        ),
        masculine=Cue(f"{_GREEK} (?:dia|mapa|planeta|.*ista)s?"),
        before_masculine=Cue("o do no ao pelo um seu"),
        before_feminine=Cue("a da na à pela uma sua"),
        before_times=Cue("às das"),
        before_days=Cue("dia em até"),
        before_years=Cue("em desde até ano"),
        before_decades=Cue("os anos"),
        before_codes=Cue("tel telefone telemóvel celular lig(?:ue|ar) whatsapp fax cep pin pedido"),
        labels=Cue(
            """anexo art artigo ato cap capítulo cena dia fase inciso linha livro n.?[º°] nível
            número parte pág página sala tipo tomo título vol volume"""
        ),
        ranked=Cue("andar aniversário ano lugar prêmio semestre tempo trimestre turno"),
        centuries=Cue("séculos? séc"),
        starters=Cue("A As Ele Ela Em Foi Mas Na No O Os Seu Sua"),
        kings=Cue(
            """Afonso Alexandre Bento Carlos Fernando Filipe Francisco Gregório Henrique Jorge José
            João Leão Luís Manuel Napoleão Nicolau Paulo Pedro Pio Ricardo Sancho"""
        ),
        queens=Cue("Catarina Elizabeth Isabel Maria"),
    ),
    "hi": Cues(
        before_codes=Cue("नंबर फ़?ोन मोबाइल कॉल पिन कोड पिनकोड ओटीपी अंक"),
        labels=Cue("अध्याय भाग खंड कक्षा"),
    ),
}
DATIVE = Cue("ab an aus bei in mit nach seit von vor zu")  # German prepositions
ACCUSATIVE = Cue("durch für gegen ohne um")
