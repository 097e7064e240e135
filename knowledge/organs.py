"""Which organ a text is about, so that one organ's adenocarcinoma is not taken for another's."""

import re
from collections import Counter
from functools import lru_cache

_WORDS = {
    "adrenal": "adrenal|adrenocortical",
    "bladder": "bladder|urothelial|ureter",
    "bone": "bones?",
    "brain": "brain|cerebral|meningeal|leptomeningeal",
    "breast": "breasts?|mammary",
    "cervix": "cervix|cervical|endocervical",
    "colon": "colon|colonic|colorectal|colorectum|rectum|rectal|crcs?",
    "esophagus": "o?esophagus|o?esophageal",
    "eye": "eyes?|ocular|uveal|choroidal|conjunctival",
    "kidney": "kidneys?|renal|[a-z]{0,2}rccs?",
    "liver": "liver|hepatic|hepatocellular|hccs?",
    "lung": "lungs?|pulmonary|bronchial|bronchus|bronchi|n?sclcs?",
    "mouth": "oral|mouth|tongue|salivary|larynx|laryngeal|pharynx|oropharyngeal",
    "ovary": "ovary|ovaries|ovarian",
    "pancreas": "pancreas|pancreatic",
    "prostate": "prostate|prostatic",
    "skin": "skin|cutaneous|epidermis|dermis|dermal",
    "stomach": "stomach|gastric",
    "testis": "testis|testes|testicular",
    "thyroid": "thyroid",
    "uterus": "uterus|uterine|endometrium|endometrial",
}
_ORGAN = re.compile(rf"\b(?:{'|'.join(f'(?P<{o}>{words})' for o, words in _WORDS.items())})\b")
_TOKEN = re.compile(r"[a-z]+")


def count_organs(text: str) -> Counter[str]:
    return Counter(filter(None, map(organ_of_word, _TOKEN.findall(text.lower()))))


def leading_organ(counts: Counter[str]) -> str | None:
    top = counts.most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None


@lru_cache(maxsize=200_000)
def organ_of_word(word: str) -> str | None:
    match = _ORGAN.fullmatch(word)
    return match.lastgroup if match else None
