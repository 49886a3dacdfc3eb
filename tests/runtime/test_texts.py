"""What `normalize = "standard"` makes of a text."""

import random
import time

import pytest

from gramtune.runtime.texts import Preprocessing, clean, normalizing_functions

STANDARD = Preprocessing(normalize=True)
CHANGED = {
    "ｆｕｌｌ 𝐛𝐨𝐥𝐝 ﬁne\xa0x…": "full bold fine x...",
    "p\u200ba\u200dd\u200cd\xade\u2060d\ufeff\x00\U000e0041 e\u200b\u0301 ❤\ufe0f": "padded é ❤",
    "ท\u0e4d\u0e32 ท\u200dำ": "ทำ ทำ",
    "see https://t.co/Ab3?x=1&y=2, (www.example.org/a) or bit.ly/3xYz.": "see _url_, (_url_) or _url_.",
    "请看http://example.cn/a谢谢": "请看_url_谢谢",
    "Write to jo.doe+x@mail.example.com.": "Write to _email_.",
    "RT @Jo_99: .@jörg @jo.doe @小明 hi": "RT _user_: ._user_ _user_ _user_ hi",
    "DE89 3704 0044 0532 0130 00 with GB29 NWBK 6016 1331 9268 19 from": "_number_ with _number_ from",
    "DE89370400440532013000, 4111 1111 1111 1111, 4111-1111-1111-1111": "_number_, _number_, _number_",
    "+49 (0)30 1234567, (555) 123-4567, 06.12.34.56.78, +33 6 12 34 56 78": "_number_, _number_, _number_, _number_",
    "#482913, ORD-2024-001234, 1Z999AA10123456784, 1/12345678": "#_number_, ORD-_number_, _number_, _number_",
    "DE89-3704-0044-0532-0130-00, DE89  3704  0044  0532  0130  00": "_number_, _number_",
    "GB29  NWBK  6016  1331  9268  19, 4111  1111  1111  1111": "_number_, _number_",
    "4111 - 1111 - 1111 - 1111, 4111\u20131111\u20131111\u20131111": "_number_, _number_",
    "555\u2011123\u20114567, ０９０ー１２３４ー５６７８": "_number_, _number_",
    "555-123-4567,555-987-6543 tel555-123-4567": "_number_,_number_ tel_number_",
    "https://a.org/b_(c)_d?e[1]=f|g's (example.info/jo) 'jo.o'neil@example.org'": "_url_ (_url_) '_email_'",
    "订单１２３４５６７８号 ٠١٢٣٤٥٦٧٨": "订单_number_号 _number_",
}
KEPT = [
    "error 404 in 2024, 0x80070005, version 10.0.19045 at 1920x1080, zip 90210",
    "$1,299.99 or 12.500,00 € or 1 000 000 or 2.345.678 or 250000 or $123456 or 12345.67 or 19.99-29.99",
    "2024-01-15 10:30, 15.01.2024, 01/15/24, Jan 15 2024 10:30, 2019-2020, 2019 2020 2021, 100-150, 1000-2000",
    "2019\u20132020, 1000\u20132000, 19.99\u201329.99, 10:30\u201311:45, 2024\u201001\u201015",
    "2019  2020, node.js/react",
    "p@ssword @ home @5pm and/or km/h, Amazon.com, awww.that is sweet, 1 2 3 4 5 6 7 8",
    "ทำ 5555555 می\u200cخواهم क्\u200dष 👩\u200d💻 🏴\U000e0067\U000e0062\U000e007f",
]


def normalized(text):
    return STANDARD.for_ngrams([clean(text)])[0]


@pytest.mark.parametrize("text", [*CHANGED, *KEPT])
def test_a_text_gets_its_usual_letters_and_placeholders(text):
    expected = CHANGED.get(text, text)
    assert normalized(text) == expected
    assert normalized(expected) == expected
    assert normalized(text.upper()).lower() == expected.lower()
    assert Preprocessing().for_ngrams([text]) == [text]


def test_a_batch_and_the_standard_functions_give_the_same_texts():
    texts = [*CHANGED, *KEPT, "", "Straße İı", "a\nb", "\ud800", "x\n\x1f y"]
    generator = random.Random(0)
    pieces = " ".join(texts[:-1]).split(" ")
    for _ in range(1000):
        glue = generator.choice(["", " ", " ", "\n", ".", "-", "\u200d"])
        texts.append(clean(glue.join(generator.choices(pieces, k=6))))
    expected = texts
    for function in normalizing_functions():
        expected = list(map(function, expected))
    assert STANDARD.for_ngrams(texts) == expected
    assert list(map(normalized, texts)) == expected


@pytest.mark.parametrize(("usual", "capitals"), [("Straße", "STRAẞE"), ("iyi ılık", "İYİ ILIK"), ("οδός", "ΟΔΌΣ")])
def test_lower_case_is_the_same_from_any_case(usual, capitals):
    forms = [usual, capitals, usual.upper(), usual.title(), capitals.lower()]
    assert len({normalized(form).lower() for form in forms}) == 1


def test_encoders_read_links_and_numbers_as_they_are():
    assert STANDARD.for_encoders(["ｇｒｏß\u200b @jo 12345678"]) == ["groß @jo 12345678"]


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a-",
        "1",
        "1 ",
        "1a",
        "111-",
        "1  ",
        "a'",
        "12.",
        "a@",
        "@a",
        "www.",
        "http://",
        "a.bc/",
        ".",
        "\u0301\u0316",
        "\u0301\u200b\u0316",
    ],
)
def test_repetitive_texts_take_no_quadratic_time(unit):
    text = "x@ a.bc/ ftp:// 1 2 3 4 5 6 " + unit * (100_000 // len(unit))
    start = time.process_time()
    normalized(text)
    assert time.process_time() - start < 1


def test_a_long_text_is_composed_like_a_short_one():
    assert clean("cafe\u0301s " * 3000) == "cafés " * 3000


def test_every_kind_of_white_space_is_collapsed():
    spaces = [character for character in map(chr, range(0x3100)) if character.isspace()]
    collapsed = Preprocessing(collapse_whitespace=True).for_ngrams([f"a{space}\nb" for space in spaces])
    assert set(collapsed) == {"a b"}
