from hypothesis import given
from hypothesis import strategies as st

from gramtune.encoders.pieces import cut_to_fit


def count_letters(texts):
    return [len("".join(text.split())) for text in texts]


@given(st.lists(st.text("ab .\n中。", max_size=300), max_size=4), st.integers(1, 40))
def test_pieces_fit_and_lose_nothing(texts, most):
    pieces = cut_to_fit(texts, count_letters, most)
    assert all(piece.tokens <= most for piece in pieces)
    for owner, text in enumerate(texts):
        parts = [piece.text for piece in pieces if piece.owner == owner]
        assert sorted("".join(parts)) == sorted(text)
        assert parts == [text] or count_letters([text])[0] > most


def test_cuts_fall_after_sentences_or_else_between_words():
    first = "one two three " * 5 + "end."
    second = " four five six" * 6
    assert [piece.text for piece in cut_to_fit([first + second], count_letters, 100)] == [first, second]
    pieces = cut_to_fit(["word " * 101], count_letters, 100)
    assert {word for piece in pieces for word in piece.text.split()} == {"word"}


def test_a_character_longer_than_the_window_stays():
    assert len(cut_to_fit(["xy"], lambda texts: [9] * len(texts), 2)) == 2
