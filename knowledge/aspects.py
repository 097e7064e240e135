"""What a sentence speaks of, and whether H&E shows it: by its terms and its heading."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

Aspect = Literal["general", "architecture", "cytology", "spatial", "molecular", "clinical"]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
"""In the paper's order: general, microscopic, molecular, clinical."""
MICROSCOPIC: tuple[Aspect, ...] = ("architecture", "cytology", "spatial")
Power = Literal["low", "high", "any"]

SEARCH_TERMS: dict[Aspect, str] = {
    "general": "definition, origin and frequency",
    "architecture": "histology, growth pattern and architecture",
    "cytology": "tumor cells, cytoplasm and nuclei",
    "spatial": "stroma, vessels, invasion and surrounding tissue",
    "molecular": "mutations, chromosomes and immunohistochemistry",
    "clinical": "presentation, gross appearance and prognosis",
}

_TERMS: dict[Aspect, str] = {
    "general": r"""malignant|benign|neoplasm|most\ common|accounts?|constitutes?|arises?|derived
        |originates?|type\ of|\d+%\ of|also\ (?:called|known|referred)|minority|represents?""",
    "architecture": r"""architectur\w+|patterns?|nest(?:s|ed|ing)?|sheets?|papill(?:a|ae)
        |tubul(?:es|ar)|(?:micro|tubulo)papillary|papillary\ (?:growth|structures?)
        |gland(?:s|ular)|acin(?:i|ar)|cribriform|solid|lepidic|trabecul\w+|(?:micro)?cystic
        |alveol(?:i|ar)|fascicles?|islands?|cords?|lobules?|pearls?|whorls?|rosettes?|palisad\w+
        |lentiginous|pagetoid|a?symmetric\w*|confluent|rete|shoulders?|clumps?|fibrovascular
        |layers?|storiform|junctional|proliferation|follicles|granulomas?|crypts?|vill(?:i|ous)
        |keratin(?:i[sz]\w+)?""",
    "cytology": r"""cytoplasm\w*|nucle(?:us|i|ar|oli|olus)|chromatin|mito(?:sis|ses|tic)
        |atypi(?:a|cal)|pleomorphi\w+|eosinophilic|basophilic|polygonal|cuboid\w*|columnar
        |spindled?|epithelioid|halos?|perinuclear|hyperchromatic|vacuol\w+|granular|mucin|mucus
        |glycogen|lipids?|melanin|cell\ (?:membranes?|borders?)|intercellular|bridges
        |(?:bi|multi)nucle\w+|clear\ cells|pseudostratified|hemosiderin|signet|hobnail
        |giant\ cells|reticulated|cytologic\w*""",
    "spatial": r"""stromal?|vascula(?:r|ture|rity)|vessels?|capillar\w+|(?:pseudo)?capsule
        |invad\w+|invasion|infiltrat\w+|desmoplas\w+|necro(?:sis|tic)|ha?emorrhag\w+
        |lymphocyt\w+|macrophages|melanophages|fibro(?:sis|us|tic|plasia)|hyalini\w+|septa
        |calcifi\w+|psammoma|dermis|epidermis|basement\ membrane|circumscribed|ulcerat\w+
        |elastosis|inflammat\w+|cell\ death""",
    "molecular": r"""mutat\w+|genes?|genetic\w*|chromosom\w+|trisomy|deletions?|amplifi\w+
        |fusions?|rearrangements?|translocations?|immuno(?:stain|histo|react)\w*
        |express(?:es|ed|ion)?|markers?|(?:onco|cyto)gene\w*|\w*methylat\w+|cytokeratins?
        |kinases?|pathways?|(?<!H&E\ )stains?|clonal|(?-i:CK|CD|SOX|TTF-|HMB-|Ki-|p)\d+
        |(?:positive|negative|positivity)\ for""",
    "clinical": r"""patients?|people|prognos\w+|survival|smok\w+|tobacco|symptoms?
        |presents?\ (?:as|with)|metasta\w+|syndrome|age[sd]?|decades?|elderly|males?|women|men
        |risk|incidental\w*|bilateral|multifocal|sporadic\w*|hereditary|familial|aggressive
        |recur\w*|clinical\w*|excision|periphery|spread\ (?:directly|to)|distant|effusions?
        |airways?|cut\ surface|gross(?:ly)?|outcomes?|\d\s?cm""",
}
_PATTERNS = {aspect: re.compile(rf"\b(?:{t})\b", re.VERBOSE | re.I) for aspect, t in _TERMS.items()}
_HEADINGS: dict[Aspect, str] = {
    "general": r"overview|definition",
    "architecture": r"architecture|architectural features|growth patterns?",
    "cytology": r"cytology|cytologic(al)? features",
    "spatial": r"spatial context|stroma",
    "molecular": r"(molecular|genetic|cytogenetic|immuno(histo|pheno))[\w ]*",
    "clinical": r"(clinical|gross|macroscop|prognosis|epidemiology|history and|imaging)[\w ]*",
}
_NAKED_EYE = re.compile(
    r"\b(?:cut surface|gross(?:ly)?|macroscopic\w*|clinical(?:ly)?|presents? as|imaging|CT|MRI"
    r"|derm(?:at)?oscop\w+|radiolog\w+|ultrasound|electron|ultrastructur\w+|\d\s?cm)\b",
    re.IGNORECASE,
)
_WEAK_TERMS = frozenset(["pattern", "patterns", "layer", "layers", "vessels", "proliferation"])
_NOT_PATHOLOGY = re.compile(
    r"[\d. ]*(?:treatment|management|\w+ oncology|surgery|\w*therapy|toxicity|evaluation$|history$"
    r"|postoperative|deterrence|enhancing|consultations|complications|prevention|screening"
    r"|(?:materials and )?methods|research|pertinent studies|continuing education|objectives)",
    re.IGNORECASE,
)
_NOT_DESCRIPTION = re.compile(
    r"\b(?:we|our|et al|stud(?:y|ies)|trials?|this (?:activity|review|article|chapter)|should|must"
    r"|treat\w+|\w*therap\w+|surgeons?|biops(?:y|ies|ied)|recommend\w+|counsel\w+|management"
    r"|margins?\b.*\bsurg\w+|dose|drugs?|inhibitors?"
    r"|team|physicians?|clinicians?|\w*pathologists?|screening|human body|discovered"
    r"|in (?:19|20)\d\d,"
    r"|not well understood|debate|subjective)\b|\?$",
    re.IGNORECASE,
)


def terms(text: str, *aspects: Aspect) -> list[str]:
    """The distinct terms of these aspects that the text uses."""
    found = (match[0].lower() for aspect in aspects for match in _PATTERNS[aspect].finditer(text))
    return list(dict.fromkeys(found))


def find_aspect(text: str, headings: Sequence[str] = ()) -> Aspect | None:
    """None for a sentence that describes no disease. Leave the disease's name out of `text`."""
    if _NOT_DESCRIPTION.search(text) or any(map(_NOT_PATHOLOGY.match, headings[-2:])):
        return None
    heading = headings[-1] if headings else ""
    counts = {aspect: len(terms(text, aspect)) for aspect in ASPECTS}
    features = terms(text, *MICROSCOPIC)
    seen = len(features) if set(features) - _WEAK_TERMS else 0
    named = next(
        (a for a, words in _HEADINGS.items() if re.fullmatch(words, heading.lower())), None
    )
    if named and named not in MICROSCOPIC and (named != "general" or seen < 3):
        return named
    if counts["molecular"] and (named or 2 * counts["molecular"] >= counts["clinical"]):
        return "molecular"
    if _NAKED_EYE.search(text):
        return "clinical"
    if named in MICROSCOPIC:
        return named
    if seen > max(counts["clinical"], counts["general"] - 1, counts["general"] > 0):
        return max(MICROSCOPIC, key=counts.__getitem__)
    if counts["general"] or counts["clinical"]:
        return "general" if counts["general"] > counts["clinical"] else "clinical"
    return None


def power_of(aspect: Aspect) -> Power:
    return "low" if aspect == "architecture" else "high" if aspect == "cytology" else "any"
