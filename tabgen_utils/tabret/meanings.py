"""How alike names, labels and values are in meaning, by the frozen text encoder."""

import functools
import re
from collections.abc import Hashable, Iterable

import numpy as np

from tabgen_utils.core.text_vectors import embed
from tabgen_utils.tabret.token_columns import Column

FILLERS = {"a", "any", "are", "ever", "had", "has", "have", "in", "is", "of", "or", "the", "to", "was", "you"}
STEM_LIKENESS = 0.85  # a short name's likeness may be mere spelling, so it counts for this much


@functools.lru_cache(4096, typed=True)
def spelled_out(name: Hashable) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).strip().lower()


def telling_words(text: str) -> list[str]:
    """Two questions are not alike for both being asked with "ever" or "has"."""
    words = spelled_out(text).split()
    return [word for word in words if word not in FILLERS] or words or [""]


def gist(name: Hashable) -> str:
    """What a flag's name says of someone: "married", for "ever_married" or "is married"."""
    return " ".join(telling_words(str(name)))


def stem(name: Hashable) -> str:
    """Surveys number the versions of a question, as in INCOME2."""
    return spelled_out(name).rstrip("0123456789 ")


class Meanings:
    """Unit vectors for some texts, for some pre-training columns' names and labels, and for all their words."""

    def __init__(self, texts: Iterable[str], known: Iterable[Column]) -> None:
        names = [text for column in known for text in (stem(column.name), *column.label.split(";"))]
        self.vectors: dict[str, np.ndarray] = {}
        self.add(["", *texts, *names])

    def add(self, texts: Iterable[str]) -> None:
        phrases = set(map(spelled_out, texts))
        if new := sorted((phrases | {word for phrase in phrases for word in phrase.split()}) - set(self.vectors)):
            vectors = embed(new)
            self.vectors |= dict(zip(new, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))

    def vector(self, text: str) -> np.ndarray:
        return self.vectors[text if text in self.vectors else spelled_out(text)]

    def likeness(self, ours: str, theirs: str) -> float:
        return float(self.vector(ours) @ self.vector(theirs))

    def covering(self, ours: str, theirs: str) -> float:
        """Half the likeness of the whole texts, and half how well their words cover ours: labels are wordy."""
        own, other = ([self.vectors[w] for w in telling_words(text)] for text in (ours, theirs))
        return (self.likeness(ours, theirs) + float((np.array(own) @ np.array(other).T).max(1).mean())) / 2

    def of_names(self, name: Hashable, theirs: Column) -> float:
        """How like a pre-training column's name or label the user's name is. Semicolons part a label's wordings."""
        if spelled_out(name).replace(" ", "") == spelled_out(theirs.name).replace(" ", ""):
            return 1.0
        by_label = [self.covering(str(name), wording) for wording in theirs.label.split(";") if wording]
        return max([STEM_LIKENESS * self.covering(str(name), stem(theirs.name)), *by_label])
