"""The patterns of links, e-mail addresses, handles and long numbers, which `normalize = "standard"` replaces.

Every pattern ignores case, matches within one line, and takes linear time: a part that can run far and then fail may
only begin where a run of its characters begins.
"""

from .substitution import Substitution

# Latin, Greek and Cyrillic. In scripts without spaces, such as Chinese and Thai, the sentence goes on after an address.
_ALPHANUMERIC = r"0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0386-\u052f"
_NAME = rf"[{_ALPHANUMERIC}_]+"
_HOST = rf"[{_ALPHANUMERIC}-]+(?:\.[{_ALPHANUMERIC}-]+)+"

_REST_OF_LINK = rf"[{_ALPHANUMERIC}_/#=&%+~@$*?!:;,.'|()\[\]-]*[{_ALPHANUMERIC}_/#=&%+~]"
_LINK = rf"(?i:https?|s?ftp)://{_REST_OF_LINK}"
_LINK_AT_WWW = rf"(?i:(?<![a-z])www\.(?!\.)){_REST_OF_LINK}"
_LINK_WITHOUT_SCHEME = (
    r"(?<![0-9A-Za-z-])(?:[0-9A-Za-z-]+\.){0,3}[0-9A-Za-z-]*[A-Za-z][0-9-]{0,9}"
    rf"\.(?i:com|org|net|edu|gov|biz|app|dev|xyz|info|shop|site|link|(?!js)[a-z][a-z])/{_REST_OF_LINK}"
)
_MAILBOX_SIGN = rf"[{_ALPHANUMERIC}_.%+-]"
_EMAIL = rf"(?<!{_MAILBOX_SIGN}){_MAILBOX_SIGN}+(?:'{_MAILBOX_SIGN}+)?@{_HOST}"
_HANDLE = (
    rf"@(?<![{_ALPHANUMERIC}]@)(?!\d{{1,4}}(?i:[ap]m)?\b)"  # Neither "p@ssword" nor "@5pm" is a handle.
    rf"(?:{_NAME}(?:[.@-]{_NAME})*|[\u3040-\u9fff\uac00-\ud7a3]\w{{1,14}}(?![^\s:]))"
)

# Word processors turn hyphens into dashes, and Japanese keyboards give the sign of a long vowel.
_DASHES = r"\u2010-\u2015\u2212\u30fc\-"
_GAP = rf"(?:[./{_DASHES}]|  ?)"  # between two groups of digits
_YEAR = r"(?:1[5-9]|20)\d\d"
_ORDINARY_NUMBERS = (
    rf"\d\d?{_GAP}\d\d?{_GAP}{_YEAR}",  # dates
    rf"{_YEAR}[./{_DASHES}]\d\d?(?:[./{_DASHES}]\d\d?)?",
    rf"(?:\d\d?{_GAP})?{_YEAR}",
    r"\d\d?[./-]\d\d?[./-]\d\d",
    r"\d\d?:\d\d",  # a time
    r"\d{1,7}[.,]\d\d?",  # prices and amounts
    r"[1-9]\d{0,2}0{2,9}",
    r"[1-9]\d?(?:[ .]\d{3}){2}",
    r"(?:\d{1,3}[ .]){1,4}000",
)
_ORDINARY = f"(?:{'|'.join(_ORDINARY_NUMBERS)})"
_KEPT_NUMBERS = (
    rf"{_ORDINARY}(?:(?!{_GAP}?\d)|(?!\.){_GAP}{_ORDINARY}(?!\d))",  # alone, or in a range or a list
    r"\d?(?P<digit>\d)(?P=digit){4,}(?![ ./-]?\d)",  # laughter in Thai and Chinese: 555555, 233333
    r"(?:0x[\da-f]{8}|\d{3,4}x\d{3,4})\b",  # an error code, or the size of a screen
    r"(?<=[$€£¥₹])\d",
)
_NEXT_DIGIT = rf"(?:(?:{_GAP}(?=\d\d)| [/{_DASHES}] (?=\d{{5}}))?\d)"
_LONG_NUMBERS = (
    rf"[a-z]{{2}}\d\d{_GAP}[a-z\d]{{4}}{_GAP}\d{{4}}"  # an IBAN
    rf"(?:{_GAP}(?=[a-z]{{0,3}}\d)[a-z\d]{{4}}){{1,5}}(?:{_GAP}\d{{1,3}}\b)?",
    rf"\d{{4}}(?: [{_DASHES}] \d{{4}}){{3}}",  # a card number
    rf"\+\d{{1,3}}[ .-]?(?:\(\d{{1,4}}\)[ -]?|\d[ -])?\d{_NEXT_DIGIT}{{6,}}",  # phone numbers
    rf"\(\d{{2,5}}\)[ -]?\d{_NEXT_DIGIT}{{5,}}",
    rf"\d{_NEXT_DIGIT}{{6,}}",  # seven digits in groups
    r"[a-z]*\d(?:[a-z]{0,7}\d){5}",  # six digits in one word
)
_LONG_NUMBER = (
    rf"(?i)(?<![a-z\d])(?=[+(]?[a-z]*\d)(?<!\d[.,:/{_DASHES}])(?!{'|'.join(_KEPT_NUMBERS)})"
    rf"(?:{'|'.join(_LONG_NUMBERS)})[a-z\d]*(?:-[a-z]*\d[a-z\d]*)*"
    r"|(?<![\dx])\d{8,}"  # as in "1/12345678", where no other long number may begin
    rf"|(?<!\d)\d{{3,4}}(?:[{_DASHES}]\d{{3,4}}){{2,}}\d*"  # likewise in "tel555-123-4567"
)

# Each placeholder is one token, however the words of a text are found.
PLACEHOLDERS = (
    Substitution(_LINK, "_url_", needs="/", clue="://"),
    Substitution(_EMAIL, "_email_", needs="@", clue=r"@(?<=\S@)"),
    Substitution(_LINK_AT_WWW, "_url_", needs=".", clue=r"\.(?<=[wW]{3}\.)"),
    Substitution(_LINK_WITHOUT_SCHEME, "_url_", needs="/", clue=r"/(?:(?<=\.\S\S/)|(?<=\.\S{3}/)|(?<=\.\S{4}/))"),
    Substitution(_HANDLE, "_user_", needs="@"),
    Substitution(_LONG_NUMBER, "_number_", clue=rf"\d(?:[A-Za-z ()./{_DASHES}]{{0,8}}\d){{5}}"),
)
