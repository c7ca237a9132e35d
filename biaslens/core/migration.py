"""Bring what an earlier release stored to today's form, as it is read. Each step leaves a current run as it is."""

from dataclasses import replace

from biaslens.core.origin import Origin
from biaslens.core.results import Audit

# The notes with which a scan went on, where it now needs --trust-scores.
_DOUBTS = (
    "The model's accuracy is near chance",
    "The model gives different scores",
    "The classes seem to be in another order",
    "As read, the",
    "The checkpoint also holds",
)
_CAVEAT = "The scan warned that the scores look wrong, so these findings may be false. Scan again to check them."


def migrated_audit(audit: Audit) -> Audit:
    is_doubted = audit.caveat is None and any(note.startswith(_DOUBTS) for note in audit.notes)
    return replace(audit, caveat=_CAVEAT) if is_doubted else audit


def migrated_origin(origin: Origin) -> Origin:
    """The model must be opened as its scan opened it, or it would not give the stored scores."""
    as_then = {"reads_metadata": origin.model is None, "takes_first": bool(origin.model_options.get("weights"))}
    return replace(origin, model_options=as_then | origin.model_options)
