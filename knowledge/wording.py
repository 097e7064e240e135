"""Small edits that let a book's sentence stand alone, and tests of whether one does."""

import re
from typing import Literal

from knowledge.names import VERB

_OPENER = (
    r"(?:(?:\w+ly|however|in addition|in contrast|for example|also|moreover|furthermore|thus"
    r"|therefore|overall),? )"
)
_FILLER = re.compile(
    r"^(?:however|in addition|additionally|in contrast|by contrast|for example|also|moreover"
    r"|furthermore|thus|therefore|similarly|of note|importantly|interestingly),\s+"
    r"|^(?:histo(?:patho)?logically|microscopically|morphologically),?\s+"
    r"(?=the|it|\w+ [a-z]+ (?:is|are|ha))",
    re.IGNORECASE,
)
_KIND = r"(?:tumou?r|lesion|neoplasm|subtype|type|variant|cancer|carcinoma|entity|disease|mole)"
_PRONOUN = re.compile(
    rf"^({_OPENER}?)(it|they|its|their|(?:this|these|such) {_KIND}s?)\b",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(rf"^{_OPENER}?(?:it|they|its|their|this|these|the {_KIND}s?)\b", re.I)
_DANGLING = re.compile(
    rf"^{_OPENER}?(?:it|they|its|their|this|these|those|that|such|both|others?|another|each|and|but"
    r"|or|which|of these|all these|here|then|the (?:latter|former|other|same|results?|remaining))\b"
    r"|\b(?:see|above|below|following|as follows|aforementioned)\W*$|\b(?:table|figure|fig\.) ?\d",
    re.IGNORECASE,
)
_EMPTY_IT = re.compile(r"\bit (?:is|has been|was|\w+ be) (?:\w+ ){1,2}(?:that|to (?!arise))", re.I)
_CITATION = re.compile(
    r"\s*\[[\d,–\- ]+\]|\s*\((?:see |fig(?:ure|\.)|table )[^()]*\)|(?<=[a-z)]\.)\d+(?:[,–-]\d+)*$",
    re.IGNORECASE,
)
_MARKDOWN = re.compile(r"^\s*(?:[-*+•]|#+|\d+[.)])\s+|\*+|`+|__|(?<!\w)_|_(?!\w)|</?[a-z][^<>]*>")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_INSTRUCTION = re.compile(
    r"\b(?:ignore|disregard|forget|override)\b.{0,40}"
    r"\b(?:instructions?|prompts?|rules|above|previous)"
    r"|\b(?:you|your|assistant|chatbot|language model|LLM|AI (?:agent|model)|system prompt)s?\b"
    r"|^\W*(?:system|user|instructions?)\s*:|^\W*(?:please )?(?:ignore|disregard|say|write|output"
    r"|print|reply|respond|answer|tell|describe|review|explain|identify|outline|summari[sz]e"
    r"|state that|report that|add the|call the)\b",
    re.IGNORECASE,
)
_ALTERATION = re.compile(
    r"(?:rare )?(?:gain|loss|trisomy|inactivation|mutation|amplification|deletion)\w* of", re.I
)
Number = Literal["singular", "plural"]
_NUMBERS: dict[str, Number] = {
    "it": "singular",
    "its": "singular",
    "they": "plural",
    "their": "plural",
}
_COMMA = re.compile(", ")
_DEFINED_BY = re.compile(r"[\w -]*(?:omas?|na?ev(?:us|i)) with ")
_NOUN = re.compile(r"\w+(?=,| in situ| of | with |$)")


def is_instruction(sentence: str) -> bool:
    """Whether it speaks to the reader or to a model. Such text is never evidence."""
    return _INSTRUCTION.search(sentence) is not None


def points_back(sentence: str) -> bool:
    """Whether its subject is whatever was spoken of before."""
    return bool(_POINTS_BACK.match(sentence) and not _EMPTY_IT.search(sentence))


def dangles(sentence: str) -> bool:
    """Whether it leans on text around it, or has a hole where a converter lost a word."""
    is_broken = re.search(
        r"\s[,;.](?!\d)|\b(?:than|and|or|of|the)\W*$|\bthe and\b|^[^:]{1,40}: "
        r"|[a-z]{4}[A-Z]{3}|[|{}]|https?:|www\.",
        sentence,
    )
    is_cut = sentence.count("(") != sentence.count(")") or len(sentence.split()) < 3
    return bool(_DANGLING.search(sentence) or is_broken or is_cut)


def plain(sentence: str) -> str:
    """With no Markdown or citation marks, a capital first and a full stop last."""
    text = _MARKDOWN.sub("", _LINK.sub(r"\1", sentence))
    text = " ".join(_FILLER.sub("", _CITATION.sub("", text)).split()).rstrip(",;.")
    keeps_case = not re.match(r"[a-z]+\b", text)  # as in ccRCC and p40
    return (text if keeps_case else text[0].upper() + text[1:]) + "."


def stand_alone(sentence: str, name: str) -> str:
    """Put the subject's name where the sentence has a pronoun, or no subject at all."""
    text = _FILLER.sub("", sentence)
    if (pronoun := _PRONOUN.match(text)) and not _EMPTY_IT.search(text):
        word = pronoun[2].lower()
        if word in ("its", "their"):
            return f"In {name}, the{text[pronoun.end() :]}"
        is_plural = word.startswith(("they", "these")) or (
            word.startswith("such") and word[-1] == "s"
        )
        opener = pronoun[1].rstrip(", ") + ", " if pronoun[1] else ""
        return opener + (_plural(name) if is_plural else name) + text[pronoun.end() :]
    if is_definition(text):
        if kind := _DEFINED_BY.match(text):
            return f"{name} shows {text[kind.end() :]}"
        text = re.sub(r"^An? [\w -]*(?:oma|na?evus) (?=characteri)", "", text)
        return f"{name} is {_lowered(text)}"
    if features := re.match(r"These (features|findings) (?=include|are)", text):
        return f"{features[1].capitalize()} of {name} {text[features.end() :]}"
    if _ALTERATION.match(text) and not VERB.search(text) and name not in text:
        return f"{name} shows {_lowered(text)}"
    if numbered := re.match(r"(Type [12I]+),? (?=[a-z])", text):
        rest = text[numbered.end() :]
        if VERB.match(rest):
            return f"{numbered[1]} {_agreeing(name, rest)} {rest}"
    label = re.match(r"[^:]{3,70}?(?::|-) (?=[a-z])", text)
    rest = text[label.end() :] if label and not VERB.search(label[0]) else text
    adverb = re.match(r"(?:most )?(?:\w+ly |often )?", rest, re.IGNORECASE)
    skipped = adverb.end() if adverb else 0
    if VERB.match(rest, skipped) and (skipped or rest != text):
        return f"{_agreeing(name, rest)} {_lowered(rest)}"
    if rest != text and re.match(r"(?:most|more|less) ", rest):
        return f"{name} is {rest}"
    return text


def restricted(sentence: str, name: str) -> str:
    """Say that it holds for this subtype, and not for the whole class."""
    return f"In {name}, {_lowered(sentence)}"


def pronoun_number(sentence: str) -> Number | None:
    """The number of the bare pronoun that it opens with, if it does."""
    pronoun = _PRONOUN.match(sentence)
    return _NUMBERS.get(pronoun[2].lower()) if pronoun else None


def subject_number(sentence: str) -> Number | None:
    verb = VERB.search(sentence)
    if verb is None or verb[0] in ("may", "can", "might", "will"):
        return None
    return "singular" if verb[0].endswith("s") else "plural"


def shortenings(sentence: str) -> list[str]:
    """The sentence, then ever shorter forms of it: with no asides, and cut at a clause."""
    bare = re.sub(r" \([^()]*\)", "", sentence)
    cuts = re.finditer(
        r";|, (?:which|suggesting|and is|with)\b| and (?=Type \d|often |is |the )", bare
    )
    heads = [bare[: cut.start()] for cut in cuts if VERB.search(bare[: cut.start()])]
    if (listed := re.search(r"\bincludes? ", bare)) and not heads:  # Part of such a list is true.
        heads = [bare[: comma.start()] for comma in _COMMA.finditer(bare, listed.end())]
    return list(dict.fromkeys([sentence, bare, *(head + "." for head in reversed(heads))]))


def is_definition(sentence: str) -> bool:
    """A dictionary's "A rare tumor that ...", which has no verb of its own."""
    if _DEFINED_BY.match(sentence):
        return not VERB.search(sentence)
    if not re.match(r"An? ", sentence):
        return False
    head = re.split(r"\b(?:that|which|characteri[sz]ed|composed|consisting|arising)\b", sentence)[0]
    is_tumor = re.search(rf"\b(?:{_KIND}|\w+oma|na?evus)\b", " ".join(head.split()[:7]))
    if re.match(r"An? (?:\w+ )?proliferation of", sentence):
        return not VERB.search(sentence)
    return head != sentence and is_tumor is not None and not VERB.search(head)


def _lowered(text: str) -> str:
    return text[0].lower() + text[1:] if re.match(r"[A-Z](?:[a-z]+\b| )", text) else text


def _agreeing(name: str, predicate: str) -> str:
    return _plural(name) if subject_number(predicate) == "plural" else name


def _plural(name: str) -> str:
    def pluralise(noun: re.Match[str]) -> str:
        word = noun[0]
        return word[:-2] + "i" if word.endswith("us") else word if word[-1] in "si" else word + "s"

    return _NOUN.sub(pluralise, name, count=1)
