"""Reads a sample's class from the words of a label, or of a file's or a folder's name."""

import re
import unicodedata
from dataclasses import dataclass

from edgefas.errors import InputError

LIVE = "live"
UNKNOWN_ATTACK = "spoof"


def _words(text: str, meaning: str) -> dict[str, str]:
    return dict.fromkeys(text.split(), meaning)


_NEGATION, _FILLER, _MEDIUM, _ABOUT = "negation", "filler", "medium", "about"
_ATTACKS = ("replay", "print", "mask", UNKNOWN_ATTACK)
_MEANINGS = {
    **_words("live alive living real genuine bona fide authentic legit legitimate", LIVE),
    **_words("human client echt lebend vivo vrai réel 真人 活体", LIVE),
    **_words("spoof spoofed spoofing fake faked attack attacker imposter impostor", UNKNOWN_ATTACK),
    **_words("fraud deepfake", UNKNOWN_ATTACK),
    **_words("print printed printout cutout", "print"),
    **_words("replay replayed", "replay"),
    **_words("mask masked latex silicone mannequin", "mask"),
    **_words("no non not un without", _NEGATION),
    # Alone these name a kind of attack, but beside "live" they only say how it was filmed.
    **_words("photo video picture image img pic", _MEDIUM),
    # With one of these, a name may give a topic and not a class, as "anti-spoofing" does.
    **_words("anti detect detector detection", _ABOUT),
    **_words(
        "face person people user subject staff visitor employee access accesses attempt "
        "presentation sample data set class clip frame footage recording capture raw new old "
        "extra all only from at the site camera cam webcam door lobby entrance indoor outdoor "
        "day night morning evening week session take part batch monday tuesday wednesday "
        "thursday friday saturday sunday",
        _FILLER,
    ),
}
_KNOWN = "|".join(sorted(_MEANINGS, key=len, reverse=True))
_MAX_WORD_LENGTH = 40
# These count even inside a longer word. "print" does not, because of words such as "sprint".
_UNMISTAKABLE = re.compile(r"(anti|spoof|attack|replay|(?<=paper)mask|(?<=^d)mask)")
_NO_CLASS = {"true", "false", "yes", "no", "positive", "negative", "pos", "neg", "positives"}
_NO_CLASS |= {"negatives", "normal", "original", "good", "ok", "valid", "pass"}


def _split(word: str) -> list[str]:
    """Split words that were run together, as in "realfaces", and drop a plural's s."""
    if len(word) <= _MAX_WORD_LENGTH and re.fullmatch(f"(?:(?:{_KNOWN})s?)+", word):
        return [match[1] for match in re.finditer(f"({_KNOWN})s?(?=(?:(?:{_KNOWN})s?)*$)", word)]
    return [part for part in _UNMISTAKABLE.split(word) if len(part) > 1]


@dataclass(frozen=True)
class Wording:
    """What the words of one name say about its class.

    Attributes:
        says_live: It has a word for a live person, or denies an attack, as "non-spoof" does.
        attack: The kind of attack that it names, if any.
        other_words: How many of its words say something else that could change its meaning.
        has_medium: It has a word such as "photo" or "video".
        is_topic: It has a word such as "anti" or "detection".
    """

    says_live: bool
    attack: str | None
    other_words: int
    has_medium: bool
    is_topic: bool

    @classmethod
    def of(cls, name: str) -> "Wording":
        """Analyse a name, in any letter case and with or without separators between its words."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
        words = [part for word in re.findall(r"[^\W\d_]+", spaced.lower()) for part in _split(word)]
        said: list[str | None] = []
        for meaning in map(_MEANINGS.get, words):
            if said[-1:] == [_NEGATION] and meaning in (LIVE, *_ATTACKS):
                # "No mask" leaves open what it is instead.
                said[-1] = {LIVE: UNKNOWN_ATTACK, UNKNOWN_ATTACK: LIVE}.get(meaning, _FILLER)
            else:
                said.append(meaning)
        attack = next((kind for kind in _ATTACKS if kind in said), None)
        others = sum(meaning in (None, _NEGATION, _ABOUT) for meaning in said)
        return cls(LIVE in said, attack, others, _MEDIUM in said, _ABOUT in said)

    @property
    def is_live(self) -> bool:
        """Whether the name says live, and has no word that could mean otherwise."""
        return self.says_live and not self.attack and not self.other_words

    @property
    def is_silent(self) -> bool:
        """Whether the name says nothing about a class, as with "day 2"."""
        return not (self.says_live or self.attack or self.other_words or self.has_medium)


def label_named(word: str) -> str:
    """Read a class's name.

    Args:
        word: A label from a manifest or a reviewer, or the name of a class's folder.

    Returns:
        `live` for any plain way to say so, and `spoof` for an attack of no stated kind. Any
        other name is a kind of attack, and is returned in lower case.

    Raises:
        InputError: The name could be either class.
    """
    name = " ".join(unicodedata.normalize("NFKC", word).lower().split()).strip(".,;: ")
    if not name.isprintable():
        raise InputError(f"The label {word!r} holds a hidden character. Type it again.")
    wording = Wording.of(word)
    if wording.is_live:
        return LIVE
    if wording.says_live:
        raise InputError(
            f"The label {word!r} could mean a live person or an attack. Write live, or name the "
            "attack without a word for live."
        )
    is_letter = len(re.sub(r"[\W\d_]", "", name)) == 1
    if (wording.is_silent and not is_letter) or name in _NO_CLASS:
        raise InputError(
            f"The label {word!r} does not say which class it is, and data sets disagree on "
            "numbers. Write live, print, replay, mask or spoof."
        )
    # A number or a letter tells one kind from another, as in "attack 2".
    is_kind = wording.other_words or wording.has_medium or re.search(r"\d$|[\W_][a-z]$", name)
    return UNKNOWN_ATTACK if wording.attack == UNKNOWN_ATTACK and not is_kind else name
