"""The compiled tokenizer finds the tokens that Python's patterns do."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramtune.ngrams.lexicon import RULES, STOCK_RULE, numbered_tokens
from gramtune.runtime.features import token_pattern

PATTERNS = [(rule, token_pattern(name)) for name, rule in RULES.items()] + [(STOCK_RULE, re.compile(r"(?u)\b\w\w+\b"))]
TEXTS = st.lists(st.text([*"aAbß_1Σİ .,\t\n\x1c\x85\u0301\u093f中😀", "\ud800"], max_size=12), max_size=5)


@pytest.mark.parametrize(("rule", "pattern"), PATTERNS)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(texts=TEXTS, lowercase=st.booleans())
def test_tokens_are_numbered_in_the_order_of_their_first_occurrence(rule, pattern, texts, lowercase):
    expected = [pattern.findall(text.lower() if lowercase else text) for text in texts]
    (numbers, starts), tokens = numbered_tokens(texts, rule, lowercase)
    assert tokens == list(dict.fromkeys(token for text in expected for token in text))
    for place, text in enumerate(expected):
        assert [tokens[number - 1] for number in numbers[starts[place] : starts[place + 1]]] == text
