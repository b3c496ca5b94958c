"""Random texts that reach each kind of rule, and the places where two kinds meet."""

import re

from tests.text.cases import CASES

# A name in braces is another rule. Choices are set apart by spaces, and `␣` is a space in one.
_RULES = {
    "d": "0 1 2 3 4 5 6 7 8 9",
    "dd": "{d}{d} 0{d} 1{d} 00",
    "ddd": "{d}{dd} 000",
    "int": "{d} {d} {dd} {dd} {ddd} {year} {int}{ddd} {d},{ddd} {d}.{ddd} {d}␣{ddd} {d}'{ddd} "
    "{int},{ddd} {ddd}{ddd}{ddd}{ddd}{ddd}{ddd}{int} ٣{d} ５{d} ७",
    "year": "19{dd} 20{dd} 1{ddd}",
    "number": "{int} {int} {int} {int}.{int} .{int} {int},{dd} {sign}{int} {int}e{sign}{int} "
    "{int}/{int} {d}␣{d}/{d} {int}½ ⅞ ↉ {int}² {int}⁻{int} {int}th {int}s {int}'s ⑦ ₃ Ⅷ",
    "sign": "- + − – ± ~ ≈ < > ≤ #",
    "link": "- – ␣-␣ ␣–␣ -- / : x × * ^ ␣x␣ ␣=␣ = + . ␣/␣ ␣to␣",
    "sum": "{number}{link}{number} {number}{link}{sum} ({sum}) {number}{link}{word} "
    "{letter}{link}{sum}",
    "month": "Jan Jan. March May Sept. Mai December",
    "date": "{year}-{dd}-{dd} {d}/{dd}/{year} {dd}.{dd}.{dd} {dd}-Jan-{year} on␣{d}/{dd} "
    "{month}␣{dd} {dd}.␣{month} {dd}␣{month}␣{year} {month}␣{d}-{dd} {date}T{time}Z '{d}0s "
    "{month}␣{dd}-{month} {year}-present {dd}/{year} the␣{year}s UTC{sign}{time}",
    "time": "{d}:{dd} {dd}:{dd}:{dd} {time}pm {d}␣a.m. {time}-{time} {d}:{dd}.{d} {d}h{dd}m",
    "currency": "$ $ € £ ¥ ₹ ¢ US$ USD EUR CHF ₿ ₺",
    "money": "{currency}{number} {number}{currency} {currency}␣{number} {number}␣{currency} "
    "{money}k {money}␣million {money}-{money} {money}/{unit} {sign}{money} {money}␣dollars",
    "unit": "km m kg ft in s h x ° °C % mph m² cm3 GB W V ′ ' \" * sq␣ft {unit}/{unit} {unit}.",
    "measure": "{number}{unit} {number}␣{unit} a␣{number}-{unit} {measure}-{measure} {d}'{dd}\"",
    "phone": "({ddd})␣{ddd}-{year} +{dd}␣{dd}␣{year}␣{year} {ddd}-{year} 1-800-{roman}X "
    "v{d}.{dd}.{d} {ddd}.{d}.{d}.{dd}:{year} Python␣{d}.{dd}",
    "roman": "I II III IV V X XIV MMXX i ii iv I's",
    "name": "Henry John Smith Part Wall St. Dr. Mr. No. fig. U.S. e.g. etc. Inc. J. Sat. Then",
    "letter": "a b x A I é ß ı İ ǅ ŉ ﬁ ﷺ ª π Ω ﬀ ｚ 𝐀 ⓐ ㎏ ℃ ǃ ʼ e\u0301 \u0301",
    "word": "the a an and of on in between per hotel people times nginx New␣York {name} {name} "
    "{name}␣{roman} {letter} {word}{letter} {word}'s {word}-{word} {word}{int} {foreign}",
    "foreign": "你好 東京 ｶﾞ こんにちは 한국 привет λόγος नमस्ते مرحبا می\u200cرود שלום ไทย ሰላም "
    "தமிழ் বাংলা ქართ հայ မြန် සිංහ ગુજ ਪੰਜ ಕನ್ನ മല ଓଡ଼ తెలు ᏣᎳᎩ",
    "address": "https://www.{word}.com/{word}?{int} {word}@{word}.org /{word}/{int}.py C:\\{word} "
    "www.{word}%{dd} {word}.io:{int}",
    "markup": '**{any}** _{any}_ `{any}` ~~{any}~~ [{any}](http://{word}) ![{any}](a␣"b") [^1] '
    '<b>{any}</b> <a␣href="{word}">{any} <br> <td>{any} <script>{any}</script> <!--{any}--> '
    "{int}<sup>{int}</sup> &amp; &#{int}; &#x{ddd}; &nbsp; \\frac{{d}}{{d}} \\times |{any}| "
    "↵#␣{any} ↵-␣{any} ↵{d}.␣{any} ↵{roman}.␣{any} ↵{roman})␣{any} ↵>␣{any} ↵```↵{any} ↵---↵ "
    "{word}-↵{word} \x1b[{d}m :) 👍🏽 👨\u200d👩 {d}\ufe0f\u20e3 [[{word}]]",
    "pause": "[pause] [pause␣{number}s] [pause␣{int}ms] [PAUSE={number}] [pause",
    "ipa": "wɜːd ˈeɪ␣bi kˈOk guide ɪ. ʃ!",
    "kind": "characters digits cardinal ordinal telephone time currency fraction unit other "
    "date date'␣format='dmy date'␣format='ym date'␣format='md date'␣format='d date'␣format='y",
    "value": "{any} {number} {date} {time} {phone} {measure} {int}",
    "instruction": "[voice:{letter}] [voice] [{any}](/{ipa}/) [[{ipa}]] [{word}](/{ipa}/)'s "
    "<speak> </speak> <p> <s>{any}</s> <break/> <break␣time='{number}s'/> <{word}>{any} </{word}> "
    "<sub␣alias='{any}'>{any}</sub> <sub␣alias='{word}'> <phoneme␣ph='{ipa}'>{any}</phoneme> "
    "<say-as␣interpret-as='{kind}'>{value}</say-as> <say-as␣interpret-as='{kind}'>{value}</say-as> "
    "<prosody␣rate='{number}%'>{any} </prosody> <voice␣name='{word}'>{any}</voice> "
    '"{any}?"␣{word} ‘Go␣{any}!’␣Tom␣said. ↵*␣*␣*↵ ↵#↵ ↵===↵ <hr> <pre>{any}</pre>',
    "mark": ". , ; : ! ? … ... — - \" ' ( ) “ ” « » ¿ 。 ， 」 । ؟ & @ \\ < > _ { }",
    "odd": "\0 \x01 \x7f \x1b \x1c \x85 \xa0 \xad \u200b \u202e \ufeff \ufffd \uffff \ud800 \udfff "
    "\U0010ffff \U0001ccf7 \t \r",
    "any": "{word} {word} {word} {number} {sum} {date} {time} {money} {measure} {phone} {address} "
    "{markup} {pause} {instruction} {instruction} {mark} {odd} {known} {mark}{any} {any}{mark}",
    "glue": "␣ ␣ ␣ ␣ ␣ ␣ ␣ ␣ .␣ ,␣ ↵ ↵↵ \r↵ {mark} {nothing} {nothing}",
    "nothing": "",
}
_CHOICES = {name: choices.split(" ") for name, choices in _RULES.items()}
_CHOICES["known"] = sorted({word for _, text, _ in CASES for word in text.split(" ")})
_RULE = re.compile(rf"\{{({'|'.join(_CHOICES)})\}}")


def expand(template, rng):
    text = _RULE.sub(lambda rule: expand(rng.choice(_CHOICES[rule[1]]), rng), template)
    return text.replace("␣", " ").replace("↵", "\n")


def any_text(rng):
    return expand("{any}{glue}" * rng.randint(1, 8), rng)
