"""XTTS's languages: how much it takes at once, and the readings that it was trained on.

These are facts about its training text, as coqui-tts (MPL-2.0) records them. Do not correct an odd
spelling: it is what the model has seen.
"""

from typing import NamedTuple

SYMBOLS = "&@%#$£°"


class LanguageRules(NamedTuple):
    max_chars: int  # past this, the speech may outlast the model's positions
    symbols: str = ""  # a reading for each of `SYMBOLS`
    ordinal: str = ""  # a pattern for what follows the digits
    titles: str = ""  # abbreviations, each with its reading
    before_cents: str = ", "  # in what num2words gives for money


LANGUAGES = {
    "en": LanguageRules(
        250,
        "and,at,percent,hash,dollar,pound,degree",
        "st|nd|rd|th",
        "capt. captain,co. company,col. colonel,dr. doctor,drs. doctors,esq. esquire,ft. fort,"
        "gen. general,hon. honorable,jr. junior,lt. lieutenant,ltd. limited,maj. major,mr. mister,"
        "mrs. misess,rev. reverend,sgt. sergeant,st. saint",
    ),
    "ar": LanguageRules(166, "و,على,في المئة,رقم,دولار,جنيه,درجة", "ون|ين|ث|ر|ى"),
    "cs": LanguageRules(
        186,
        "a,na,procento,křížek,dolar,libra,stupně",
        "",  # num2words has no Czech ordinals
        "dr. doktor,ing. inženýr,p. pan",
    ),
    "de": LanguageRules(
        253,
        "und,at,prozent,raute,dollar,pfund,grad",
        r"st|nd|rd|th|[ºª]|\.(?!\S)",
        "co. firma,dr. doktor,fr. frau,jr. junior,st. sankt",
        " und ",
    ),
    "es": LanguageRules(
        239,
        "y,arroba,por ciento,numeral,dolar,libra,grados",
        "er|[ºªoa]",
        "co. compañía,dr. doctor,dra. doctora,jr. junior,ltd. limitada,sr. señor,sra. señora,"
        "st. santo",
        " con ",
    ),
    "fr": LanguageRules(
        273,
        "et,arobase,pour cent,dièse,dollar,livre,degrés",
        "er|re|ème|[ºªe]",
        "co. compagnie,dr. docteur,jr. junior,ltd. limitée,mme. madame,mr. monsieur,st. saint",
        " et ",
    ),
    "hi": LanguageRules(150, "और,ऐट दी रेट,प्रतिशत,हैश,डॉलर,पाउंड,डिग्री"),
    "hu": LanguageRules(
        224,
        "és,kukac,százalék,kettőskereszt,dollár,font,fok",
        r"\.|(?:[aeoö]d)?ik",
        "b. bácsi,dr. doktor,nőv. nővér",
    ),
    "it": LanguageRules(
        213,
        "e,chiocciola,per cento,cancelletto,dollaro,sterlina,gradi",
        "[º°ªoaie]",
        "co. compagnia,dr. dottore,jr. junior,ltd. limitata,sig. signore,st. santo",
        " e ",
    ),
    "ja": LanguageRules(71),
    "ko": LanguageRules(95, "그리고,에,퍼센트,번호,달러,파운드,도", "번째?|[차째]"),
    "nl": LanguageRules(
        251,
        "en,bij,procent,hekje,dollar,pond,graden",
        "(?:d|st)?e",
        "dhr. de heer,dr. dokter,jhr. jonkheer,mevr. mevrouw",
    ),
    "pl": LanguageRules(
        224,
        "i,małpa,procent,krzyżyk,dolar,funt,stopnie",
        "st|nd|rd|th|[ºª]",
        "dr. doktor,jr. junior,m. pan,p. pani,sw. święty",
    ),
    "pt": LanguageRules(
        203,
        "e,arroba,por cento,cardinal,dólar,libra,graus",
        "[ºªoa]",
        "co. companhia,dr. doutor,dra. doutora,jr. júnior,ltd. limitada,sr. senhor,sra. senhora,"
        "st. santo",
        " e ",
    ),
    "ru": LanguageRules(
        182,
        "и,собака,процентов,номер,доллар,фунт,градус",
        "-(?:[йяе]|[оь]е|го)",
        "г-жа госпожа,г-н господин,д-р доктор",
    ),
    "tr": LanguageRules(
        226,
        "ve,at,yüzde,diyez,dolar,sterlin,derece",
        r"\.|i?nci|uncu|üncü",
        "b. bay,byk. büyük,dr. doktor",
    ),
    "zh": LanguageRules(82, "和,在,百分之,号,美元,英镑,度"),
}
