import pytest

from tests.text.script import script
from workbench.text.preview import preview
from workbench.text.ssml import MAX_DEPTH

PROLOG = '<?xml version="1.0"?>\n<speak version="1.1" xmlns="http://www.w3.org/2001/10/synthesis">'


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{PROLOG}<p><s>Go</s><s>on</s></p><p>Stop</p></speak>", "Go | on | ~0.4 | Stop"),
        ("a<break time='250ms'/>b <BREAK time = \"2s\"></BREAK> c", "a | =0.25 | b | =2 | c"),
        ('a <break/> b <ssml:break strength="x-weak" /> c', "a | =0.5 | b | =0.1 | c"),
        ('a <break strength="none"/> b <break time=1s/>', "a b | =1"),
        ('<sub alias="Doctor">Dr.</sub> <sub alias="Lee">李</sub>\'s.', "Doctor Lee's."),
        ("<sub alias='it&apos;s'><b>x</b></sub>, <sub alias='so'/>", "it's, so"),
        ('"<phoneme alphabet="ipa" ph="h&#601;ˈloʊ">Hello</phoneme>!"', '"Hello!"/həˈloʊ/'),
        ('<say-as interpret-as="digits">12</say-as>.', "one two."),
        ('<voice name="a">Hi</voice>, <voice name="b">Al</voice>.', "{a 1} | Hi, | {b 1} | Al."),
        (
            '<voice name="a">x<voice name="b">y</voice>z</voice>w',
            "{a 1} | x | {b 1} | y | {a 1} | z | {1} | w",
        ),
        (
            '<prosody rate="slow">a <prosody rate="50%">b</prosody></prosody>',
            "{0.8} | a | {0.4} | b",
        ),
        ('<prosody rate="2"><prosody rate="-25%">a</prosody> b</prosody>', "{1.5} | a | {2} | b"),
        ('<prosody rate="2"><prosody rate="medium">a</prosody></prosody>', "a"),
        (
            '<voice name="a"><prosody rate="2">x</voice> y</prosody> z',
            "{a 2} | x | {2} | y | {1} | z",
        ),
        ('<prosody rate="2">x [voice:a] y</prosody> z', "{2} | x | {a 2} | y | {a 1} | z"),
    ],
)
def test_elements_are_obeyed(text, expected, normalize):
    assert script(text, normalize=normalize) == (expected, [])


@pytest.mark.parametrize(
    ("language", "attributes", "text", "expected"),
    [
        ("en", "characters", "Ab-1 c.d", "A B dash one, C dot D"),
        ("en", "spell-out", "nasa", "N A S A"),
        ("en", "cardinal", "1984", "one thousand nine hundred eighty four"),
        ("en", "ordinal", "21", "twenty first"),
        ("en", "telephone", "+1 (80) 5512", "plus one, eight zero, five five one two"),
        ("en", "fraction", "1+1/2", "one and a half"),
        ("en", "fraction", "9/11", "nine elevenths"),
        ("en", "time", "1430", "fourteen thirty"),
        ("en", "time", "1'21\"", "one minute twenty one seconds"),
        ("en", "currency", "$5.50", "five dollars and fifty cents"),
        ("en", "unit", "10 in", "ten inches"),
        ("en", "date dmy", "3/4/2031", "April third, twenty thirty one"),
        ("en", "date yyyymmdd", "20310314", "March fourteenth, twenty thirty one"),
        ("en", "date mdy", "9/11/01", "September eleventh, oh one"),
        ("en", "date ym", "2031-03", "March twenty thirty one"),
        ("en", "date y", "1984", "nineteen eighty four"),
        ("en-GB", "date md", "3/4", "the fourth of March"),
        ("de", "digits", "110", "eins eins null"),
        ("de", "date mdy", "3/4/1984", "vierter März neunzehnhundertvierundachtzig"),
        ("fr", "ordinal", "3", "troisième"),
        ("es", "cardinal", "1.200", "mil doscientos"),
        ("zh", "date mdy", "3/1/1984", "1984年3月1日"),
    ],
)
def test_say_as(language, attributes, text, expected):
    kind, _, form = attributes.partition(" ")
    element = f'<say-as interpret-as="{kind}" format="{form}">{text}</say-as>'
    assert script(element, language) == (expected, [])


def test_an_element_agrees_with_its_neighbours_and_none_takes_its_reading():
    assert script('am <say-as interpret-as="ordinal">3</say-as>', "de")[0] == "am dritten"
    assert script('<say-as interpret-as="digits">12</say-as> km')[0] == "one two kilometers"
    assert script('$5 <sub alias="mill">million</sub>')[0] == "five dollars mill"


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("un<emphasis>real</emphasis>ly <emphasis>so</emphasis>", "unreally so", "<emphasis>"),
        ('<amazon:effect name="whispered">Go</amazon:effect>', "Go", "<amazon:effect>"),
        ('Go <mark name="m"/> on', "Go on", "<mark>"),
        ("<answer>Go</answer>", "Go", "<answer>"),
        ("<speak>Go <foo> on</speak>", "Go on", "<foo>"),
        ("Dear <name>, go", "Dear name, go", "<name> is not a known tag"),
        ('<prosody pitch="+2st">Go</prosody>', "Go", "pitch of <prosody>"),
        ('<prosody rate="brisk">Go</prosody>', "Go", "rate='brisk'"),
        ('<prosody rate="900%">Go</prosody>', "{4} | Go", "25% to 400%"),
        ('<voice gender="female">Go</voice>', "Go", "gender of <voice>"),
        ('<speak><voice name="a">Go</speak> on', "{a 1} | Go | {1} | on", "not closed"),
        ("Go</voice> on", "Go on", "closes nothing"),
        ('Go <break time="soon"/>', "Go | =0.5", "time='soon'"),
        ('Go <break time="99s"/>', "Go | =30", "30 s"),
        ('<phoneme alphabet="x-sampa" ph="goU">Go</phoneme>', "Go", "x-sampa"),
        ('<sub alias="a">Go on', "Go on", "closing tag"),
        ('<say-as interpret-as="expletive">Go</say-as>', "Go", "expletive"),
        ('<say-as interpret-as="cardinal">Go</say-as>', "Go", "said as cardinal"),
        ('<say-as interpret-as="date" format="md">2-30</say-as>', "two to thirty", "as date"),
    ],
)
def test_what_is_not_understood_warns_once_and_its_text_is_read(text, expected, warning):
    line, [message] = script(text)
    assert line == expected
    assert warning in message


def test_html_and_code_are_not_ssml():
    assert script("A <s>cheap</s> CO<sub>2</sub> List<String>") == (
        "A cheap CO two List String",
        [],
    )
    line, warnings = script('Use `<break time="1s"/>` or `[voice:a]`.')
    assert ("|" in line, warnings) == (False, [])
    assert script("<laugh> a &amp; b", normalize=False) == ("<laugh> a &amp; b", [])
    assert script("<speak>$5 &amp; <b>b</b></speak>", normalize=False) == ("$5 & b", [])


def test_depth_and_warnings_are_bounded():
    opened, closed = '<prosody rate="100%">' * MAX_DEPTH, "</prosody>" * MAX_DEPTH
    line, [warning] = script(f'<prosody rate="2">{opened}a{closed} b</prosody> c')
    assert line == "{2} | a b | {1} | c"
    assert "inside 32 others" in warning
    assert len(script("".join(f"<t{n}/>a " for n in range(50)))[1]) == 31


def test_subtitles_show_the_text_of_an_element():
    text = 'See "<sub alias="the web">WWW</sub>", [New York](/nuː jɔːk/) now.'
    [segment] = preview(text, "en", True, None)
    assert [word.typed for word in segment.words] == ["See", '"WWW",', "New York", "now."]
    assert text[segment.words[2].start : segment.words[2].end] == "New York"
