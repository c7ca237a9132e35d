"""An audit as those see it who did not run it."""

import re
from dataclasses import replace

from biaslens.core.investigation import Investigation
from biaslens.core.results import Audit

_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z-])")
_FOR_THE_OPERATOR = re.compile(r"(^|\s)--[a-z]|^Scan again")


def for_readers(audit: Audit) -> Audit:
    """Without the sentences of its notes and reasons that tell the operator which option to give."""

    def investigation(found: Investigation) -> Investigation:
        return replace(found, hypotheses=[replace(each, reason=_facts(each.reason)) for each in found.hypotheses])

    return replace(
        audit,
        notes=list(filter(None, map(_facts, audit.notes))),
        slices=[replace(each, untested_because=_facts(each.untested_because or "") or None) for each in audit.slices],
        causes=[replace(each, reason=_facts(each.reason)) for each in audit.causes],
        investigations=list(map(investigation, audit.investigations)),
    )


def _facts(text: str) -> str:
    return " ".join(each for each in _SENTENCE_END.split(text) if not _FOR_THE_OPERATOR.search(each))
