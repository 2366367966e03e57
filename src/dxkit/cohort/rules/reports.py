"""Normal or abnormal, from the English text of a chest radiograph's report.

The method is NegEx (Chapman et al. 2001): a cue denies or doubts the findings of its clause.
A denial reaches past a comma only along a list, as in "no effusion, oedema or pneumothorax".
The libraries that have it need spaCy, which is too much to install for a few patterns.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

NORMAL, ABNORMAL, UNCLEAR = "normal", "abnormal", ""


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


FINDING = _words(
    r"opaci\w+|consolidat\w+|infiltrat\w+|pneumoni\w+|bronchopneumonia|effusions?|o?edema"
    r"|(hydro)?pneumothora\w+|atelecta\w+|collapse|cardiomegaly|enlarge(d|ment)|widen(ed|ing)"
    r"|nodul\w+|mass(es)?|lesions?|tumou?rs?|metasta\w+|malignancy|carcinoma|cavit\w+|fibro\w+"
    r"|emphysema\w*|hyperinflat\w+|hyperexpan\w+|thickening|fractur\w+|congestion|scarring"
    r"|granulomas?|tuberculosis|(lymph)?adenopathy|hernia|blunt(ing|ed)|bronchiectasis|disease"
    r"|abnormal\w*|(heart|cardiac) failure|chf|copd|infection|pleural fluid|shadowing"
    r"|pneumo(peritoneum|mediastinum)|free (intraperitoneal )?(air|gas)|acute \w+ process"
    r"|acute (process|findings?)"
)
REASSURING = _words(
    r"normal|clear(?! (?:evidence|signs?)\b)|unremarkable|negative|nad|no (significant )?findings?"
)
SPOILER = re.compile(
    r"\b(?:(?:not|no longer|never)( \w+){0,2}|than|(?:neither|nor)( \w+){1,3}"
    r"|(?:above|beyond|outside|exceeds)( the)?(( upper)? (limits?|range) of)?|no) $"
)
"""What turns the reassuring word after it, as in "not entirely clear" and "larger than normal"."""
DENIAL = _words(
    r"no|not|without|nor|neither|negative for|free of|clear of|absence of|resolution of"
)
DENIAL_AFTER = _words(
    r"not (seen|identified|present|evident|visible|visuali[sz]ed|demonstrated|detected)|absent"
    r"|none|resolved|cleared|ruled out|excluded|no longer|(?<=: )(no|negative)$"
)
DOUBT = _words(
    r"possibl[ey]|may|might|could|question(able)?|suspect(ed)?|suspicious|equivocal|borderline"
    r"|versus|vs|rule out|r/o|(cannot|can't|not|difficult to)( \w+){0,2} (exclud\w+|ruled? out)"
    r"|concern(ing)? for|unlikely|(not clear|unclear|uncertain) (whether|if|why|how|what|which)"
)
FALSE_DENIAL = _words(
    r"(no|without)( \w+){0,2} (change|increase|decrease|improvement|progression|resolution)"
    r"( in| of)?|not( \w+)? (changed|resolved|cleared)"
    r"|(partial|incomplete|near|nearly|almost|partially|partly|incompletely)( \w+)?"
    r" (resol\w+|cleared)"
)
HEADING = re.compile(
    r"\b((?:clinical )?(?:history|information|details)|indications?|reason for \w+|comparisons?"
    r"|technique|recommendations?|findings?|impression|conclusion|opinion|report)\s*:"
)
OBSERVING = ("finding", "impression", "conclusion", "opinion", "report")
CLAUSE_END = re.compile(
    r"[;\n]\s*\n|;|\.(?!\d)|\b(?:but|however|although|though|except|apart from|aside from"
    r"|other than|otherwise)\b|(?:,|\band)\s+(?=there (?:is|are)\b)"
)
JOINT = re.compile(
    r"((?:,\s*(?:and|n?or|with)\b|[,\n(]|\s[-–—]\s|(?<!\br)/"
    r"|:(?!\s*(?:no|none|not|negative|absent|resolved)\b)"
    r"|\b(?:and|n?or|with|despite|after|following)\b)\s*)"
)
STATEMENT = re.compile(
    r"^(?:the|there)\b|\b(?:is|are|was|were|has|have|shows?|remains?|persists?|present|positive"
    r"|stable|unchanged|persistent|persisting|residual|known)\b"
)
"""What makes a phrase stand by itself, and not as one more item of a list."""
LOCATED = _words(r"left|right|bilateral|bibasilar|bibasal|basal|basilar|apical|lobe|lingular?|new")
GRADED = _words(
    r"an?|[\d.]+ ?[cm]m|tiny|trace|small|minimal|mild(ly)?|moderate|large|massive|marked|severe"
    r"|diffuse"
)


@dataclass
class Phrase:
    """A part of a clause, and the comma or word that joins it to the part before."""

    joint: str
    text: str

    @property
    def is_alternative(self) -> bool:
        return self.joint.endswith("or") or (self.joint == "/" and not self.is_detailed)

    @property
    def stands_alone(self) -> bool:
        if self.is_alternative:
            return False
        return self.joint.endswith(("with", "despite")) or bool(STATEMENT.search(self.text))

    @property
    def is_detailed(self) -> bool:
        return bool(LOCATED.search(self.text) or GRADED.search(self.text))


def label_report(text: str) -> str:
    """`abnormal` if a finding is affirmed, `normal` if all are denied, and else an empty string.

    Examples
    --------
    >>> label_report("History: pneumonia? Findings: No effusion, oedema or pneumothorax.")
    'normal'
    >>> label_report("No pneumothorax, but a small left effusion.")
    'abnormal'
    >>> label_report("Pneumonia cannot be excluded.")
    ''
    """
    first, *parts = HEADING.split(re.sub(r"(?<!ca)n['’]t\b", " not", text.lower()))
    sections = zip(parts[::2], parts[1::2], strict=True)
    observed = [first, *(body for heading, body in sections if heading.startswith(OBSERVING))]
    clauses = [clause for body in observed for clause in CLAUSE_END.split(body)]
    verdicts = {verdict for clause in clauses for verdict in _verdicts(_phrases(clause))}
    if ABNORMAL in verdicts:
        return ABNORMAL
    return NORMAL if verdicts == {NORMAL} else UNCLEAR


def _phrases(clause: str) -> list[Phrase]:
    parts = ["", *JOINT.split(FALSE_DENIAL.sub("stable", clause))]
    phrases: list[Phrase] = []
    for joint, text in zip(parts[::2], parts[1::2], strict=True):
        # A phrase that is broken before it named a finding goes on, as in "no pleural\neffusion".
        is_open = phrases and not any(p.search(phrases[-1].text) for p in (FINDING, REASSURING))
        if joint.startswith(("\n", ":")) and is_open:
            phrases[-1].text += f" {' '.join(text.split())}"
        else:
            phrases.append(Phrase(joint.strip(), " ".join(text.split())))
    return phrases


def _verdicts(phrases: list[Phrase]) -> Iterator[str]:
    """One for each finding and each reassuring word of a clause."""
    for number, phrase in enumerate(phrases):
        text = phrase.text
        if (word := REASSURING.search(text)) and not DOUBT.search(text):
            lead = f"{phrase.joint} {text[: word.start()]}"
            own = FINDING.split(lead)[-1]  # not the "not" of "not enlarged"
            yield ABNORMAL if SPOILER.search(own) else NORMAL
        for finding in FINDING.finditer(text):
            before, after = text[: finding.start()], text[finding.end() :].partition("which")[0]
            so_far = " ".join([*(one.text for one in phrases[:number]), before])
            after += "".join(f" {one.text}" for one in _alternatives(phrases[number + 1 :]))
            carried = _carried_denial(phrases, number)
            if DOUBT.search(so_far) or DOUBT.search(after) or "?" in before[-2:] + after:
                denied = re.match(r"no\b", before) or (carried == NORMAL and phrase.is_alternative)
                yield NORMAL if denied else UNCLEAR
            elif _denies(before) or DENIAL_AFTER.search(after) or _denied_later(phrases, number):
                yield NORMAL
            else:
                yield carried


def _denies(text: str) -> bool:
    """Whether a text denies what follows it."""
    return bool(DENIAL.search(DENIAL_AFTER.sub("", text).replace("no longer", "")))


def _alternatives(phrases: list[Phrase]) -> list[Phrase]:
    return list(takewhile(lambda phrase: phrase.is_alternative, phrases))


def _carried_denial(phrases: list[Phrase], number: int) -> str:
    """The verdict on a phrase that has no cue of its own, from those before it."""
    denials = [n for n in range(number) if _denies(phrases[n].text)]
    if not denials or any(one.stands_alone for one in phrases[denials[-1] + 1 : number + 1]):
        return ABNORMAL
    if phrases[number].joint in ("after", "following"):  # it may be what was treated
        return UNCLEAR
    items = list(takewhile(lambda one: not one.stands_alone, phrases[denials[-1] + 1 :]))
    own, rest = phrases[number], items[number - denials[-1] - 1 :]
    if any(one.is_alternative for one in rest):
        # "No pneumothorax, right basal atelectasis or consolidation" can be read either way.
        located = any(LOCATED.search(one.text) and not one.is_alternative for one in items)
        return UNCLEAR if located else NORMAL
    if own.is_detailed:
        return ABNORMAL
    is_list = len(items) > 1 or any(one.joint.endswith("and") for one in rest)
    return NORMAL if is_list and not any(one.is_detailed for one in items) else UNCLEAR


def _denied_later(phrases: list[Phrase], number: int) -> bool:
    """Whether a phrase is an item of a list such as "effusion and oedema are not seen"."""
    for earlier, phrase in pairwise(phrases[number:]):
        if earlier.stands_alone or earlier.is_detailed or _denies(phrase.text):
            break
        if denial := DENIAL_AFTER.search(phrase.text):
            is_plural = re.search(r"\b(are|were|have)\b", phrase.text[: denial.start()])
            return phrase.is_alternative or bool(is_plural and phrase.joint.endswith("and"))
    return False
