"""Distinguishes everyday words from names and rare words, using a tokenizer's vocabulary."""

from convdoc.models.tokenizer import Tokenizer


def is_common(tokenizer: Tokenizer, word: str) -> bool:
    """Whether a word is an everyday one, as "will" and "mark" are and "james" is not.

    Its lower-case form must be a single token, and not far rarer than its capitalized form. In a
    BPE vocabulary, a token's id is about its rank by frequency.
    """
    if not word.isalpha() or len(lower := tokenizer.ids(f" {word.lower()}")) > 1:
        return False
    capitalized = tokenizer.ids(f" {word.capitalize()}")
    return len(capitalized) > 1 or lower[0] <= 2 * capitalized[0]
