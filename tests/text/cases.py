import re
from pathlib import Path


def _parse(text, reading):
    text = re.sub(r"\\([nr]|u\w{4})", lambda m: m[0].encode().decode("unicode_escape"), text)
    language, text = re.fullmatch(r"(?:([a-z]{2}(?:-[A-Z]{2})?): )?(.*)", text, re.S).groups("en")
    return language, text, reading.split(" | ")


def read_cases(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return [_parse(*pair) for pair in re.findall(r"^(\S.*)\n    (.*)$", text, re.M)]


CASES = read_cases("readings.txt")
