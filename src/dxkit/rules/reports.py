"""Normal or abnormal, from the English text of a chest radiograph's report.

The method is NegEx (Chapman et al. 2001): a cue denies or doubts the findings of its clause.
The libraries that have it need spaCy, which is too much to install for a few patterns.
"""

import re

NORMAL, ABNORMAL = "normal", "abnormal"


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
REASSURING = _words(r"normal|clear|unremarkable|negative|nad|no (significant )?findings?")
DENIAL = _words(
    r"no|not|without|nor|neither|negative for|free of|clear of|absence of|resolution of"
)
DENIAL_AFTER = _words(
    r"not (seen|identified|present|evident|visible|visuali[sz]ed|demonstrated|detected)|absent"
    r"|none|resolved|cleared|ruled out|excluded|no longer"
)
DOUBT = _words(
    r"possibl[ey]|may|might|could|question(able)?|suspect(ed)?|suspicious|equivocal|borderline"
    r"|versus|vs|rule out|r/o|(cannot|can't|not|difficult to)( \w+){0,2} (exclud\w+|ruled? out)"
    r"|concern(ing)? for|unlikely"
)
FALSE_DENIAL = _words(
    r"(no|without)( \w+){0,2} (change|increase|decrease|improvement|progression)( in| of)?"
    r"|not( \w+)? (changed|resolved|cleared)|(partial|incomplete|near|nearly|almost|partially"
    r"|partly|incompletely)( \w+)? (resol\w+|cleared)"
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
    first, *parts = HEADING.split(text.lower())
    sections = zip(parts[::2], parts[1::2], strict=True)
    observed = [first, *(body for heading, body in sections if heading.startswith(OBSERVING))]
    clauses = [clause for body in observed for clause in CLAUSE_END.split(body)]
    verdicts = {verdict for clause in clauses for verdict in _verdicts(" ".join(clause.split()))}
    if ABNORMAL in verdicts:
        return ABNORMAL
    return NORMAL if verdicts == {NORMAL} else ""


def _verdicts(clause: str) -> list[str]:
    clause = FALSE_DENIAL.sub("stable", clause)
    verdicts = [NORMAL] if REASSURING.search(clause) else []
    for finding in FINDING.finditer(clause):
        before, after = clause[: finding.start()], clause[finding.end() :]
        own_after = re.split(r",|\bwith\b|\bwhich\b", after)[0]
        if DOUBT.search(before) or DOUBT.search(own_after) or "?" in before[-2:] + own_after:
            verdicts.append(NORMAL if re.match(r"no\b", before) else "")
        elif DENIAL.search(DENIAL_AFTER.sub("", before).replace("no longer", "")):
            verdicts.append(NORMAL)
        else:
            verdicts.append(NORMAL if DENIAL_AFTER.search(own_after) else ABNORMAL)
    return verdicts
