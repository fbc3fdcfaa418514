"""The universal analyzer, as docs/text.md defines it."""

import re
from collections import Counter
from functools import cache
from unicodedata import category, name, normalize

INVISIBLE = "VARIATION SELECTOR|HANGUL.* FILLER|GRAPHEME JOINER|KHMER VOWEL INHERENT"
UNSPACED = (
    "CJK (UNIF|COMP)|HIRAGANA|KATAKANA|HENTAIGANA|BOPOMOFO|IDEOGRAPHIC (ITER|CLOS|NUMB)|YI SYL|THAI"
    "|LAO|MYANMAR|KHMER|TAI (LE|THAM|VIET)|NEW TAI|BALINESE|JAVANESE"
)


@cache
def role(character):
    kind, title = category(character), name(character, "")
    if kind == "Cf" or re.search(INVISIBLE, title) or "\U000e0000" <= character < "\U000e1000":
        return ""
    if kind[0] == "M":
        return "m"
    if re.match(r"\w", character):
        return "u" if kind != "Nd" and re.match(UNSPACED, title) else "w"
    if title.startswith("REGIONAL INDICATOR"):
        return "f"
    is_emoji = "\U0001f000" <= character < "\U0001fb00" or character in "↔◻◼◽◾⤴⤵〰〽"
    return "s" if is_emoji or kind in ("So", "Sc") else " "


def universal_terms(text, lowercase=True, lengths=(1, 1)):
    text = normalize("NFKC", "".join(filter(role, text)))
    text = normalize("NFKC", text.casefold()) if lowercase else text
    units = list(re.finditer("w[wm]*|um*|ff?|s", "".join(map(role, text))))
    spelled = [text[slice(*unit.span())] for unit in units]
    touches = [
        at and unit[0][0] == units[at - 1][0][0] == "u" and units[at - 1].end() == unit.start()
        for at, unit in enumerate(units)
    ]
    terms = Counter(
        "".join(
            " " * (at > first and not touches[at]) + spelled[at] for at in range(first, first + n)
        )
        for n in range(lengths[0], lengths[1] + 1)
        for first in range(len(units) - n + 1)
    )
    if lengths == (1, 1):
        terms.update(spelled[at - 1] + spelled[at] for at in range(len(units)) if touches[at])
    return terms
