"""Find words for a set of images: phrases that the captioner repeats and the encoder bears out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from biaslens.core.results import Slice
from biaslens.discover.describe.naming import Namer
from biaslens.discover.describe.phrases import PhraseJudge
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.people import speaks_of_a_trait
from biaslens.inputs.captions import Caption
from biaslens.models.captioner import Captioner

_CAPTIONED = 5
_LINKS = "in front of|next to|in|on|at|by|with|under|against|near|inside|behind|beside|wearing|holding"
_BREAK = re.compile(rf"\b({_LINKS}|and|is|are|of|that|which|there|while|shows|depicts|has|can see)\b|[.,;:]")
_EMPTY = re.compile(r"\b(?:a|an|the|this|its|it|some|we|i|image|picture|photo|background|foreground|scene)\b")


def phrases(captions: Sequence[str]) -> Counter[str]:
    """In how many captions each short phrase occurs, such as "on a sofa" or "a red collar"."""
    found: Counter[str] = Counter()
    for caption in captions:
        parts = _BREAK.split(caption.casefold())
        own = set()
        for link, words in zip([None, *parts[1::2]], parts[::2], strict=True):
            if (content := _EMPTY.sub("", words).split()) and len(content) <= 3:
                start = f"{link} " if link and re.fullmatch(_LINKS, link) else ""
                article = "a " if " a " in f" {words}" else ""
                own |= {start + " ".join(words.split()), start + article + content[-1]}
        found.update(sorted(own))
    return found


def captioned(
    found: Slice,
    captioner: Captioner,
    sources: SourceImages,
    bank: Bank,
    encoder: NamedEncoder,
    titles: Mapping[str, str],
) -> Slice:
    """The slice, named by the captioner's phrases that pass the same tests as any other."""
    records = sources.records
    rows = records.members(found)
    shown = rows[np.unique(np.linspace(0, (len(rows) - 1) / 2, _CAPTIONED).astype(int))]
    repeated = phrases(captioner([sources.image(row) for row in shown]))
    if not (
        extra := [
            Caption(text) for text, count in repeated.most_common(20) if count > 1 and not speaks_of_a_trait(text)
        ]
    ):
        return found
    judge = PhraseJudge(records, bank.vocabulary, encoder.embed_texts, titles)
    names = Namer(records, judge).names(records.mask(found), extra=extra)
    if not (own := [name for name in names if name.caption in extra]):
        return found
    return replace(
        found,
        names=[name.caption.text for name in own],
        category=None,
        named_by="captioner",
        name_share=own[0].inside,
        rest_name_share=own[0].outside,
    )
