"""A fixed list of n-grams, which is all that a compact model knows of its training texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from .arrays import Array
from .errors import InputError, quoted, suggestion
from .features import FeatureConfig, Lowercase, Ngram, Norm, Tokens


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The n-grams of a model. Its columns are the character n-grams, followed by the word n-grams.

    Attributes:
        characters: character n-grams, with their white space as it is.
        words: word n-grams, as tokens joined by one space.
    """

    config: FeatureConfig
    characters: Sequence[str]
    words: Sequence[str]

    def __len__(self) -> int:
        return len(self.characters) + len(self.words)

    def check(self) -> None:
        """Raise an `InputError` if no lookup can be built. A vocabulary may come from a damaged file."""
        for name, choices in (("lowercase", Lowercase), ("tokens", Tokens), ("norm", Norm)):
            value = getattr(self.config, name)
            if value not in get_args(choices):
                raise InputError(f"{name} cannot be {value!r}. {suggestion(str(value), get_args(choices))}")
        if "" in self.characters or "" in self.words:
            raise InputError("The vocabulary has an empty n-gram. Remove it.")

    def ngram(self, column: int) -> Ngram:
        if column < len(self.characters):
            return Ngram("characters", self.characters[column])
        return Ngram("words", self.words[column - len(self.characters)])

    def take(self, columns: Array) -> "Vocabulary":
        """The vocabulary of these columns alone. They must ascend."""
        first_word = len(self.characters)
        characters = [self.characters[column] for column in columns[columns < first_word].tolist()]
        words = [self.words[column - first_word] for column in columns[columns >= first_word].tolist()]
        return replace(self, characters=characters, words=words)


def repeated_ngram_error(ngram: str) -> InputError:
    return InputError(f"The vocabulary has the n-gram {quoted([ngram])} twice. Keep one.")
