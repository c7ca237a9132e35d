"""Tables that give only each image's likeliest classes, with their probabilities."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.inputs.scores.classes import ClassFinder, ClassMap, match_classes
from biaslens.inputs.scores.probabilities import TOP_CLASSES, Scores
from biaslens.inputs.scores.scale import ScoreSource, scale_of, to_probabilities
from biaslens.inputs.tables.table import Table, numbers
from biaslens.inputs.tables.titles import LABEL, PREDICTED, key

_RANKED = re.compile(r"(\D*)(\d{1,2})(\D*)")
_SCORE = re.compile(r"prob|score|conf|logit|^p$")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")
_SLACK = 0.01  # for rounded probabilities


@dataclass(frozen=True)
class TopK:
    """Each image's likeliest classes in a row, the likeliest first."""

    classes: np.ndarray
    probabilities: np.ndarray


class LabelLookup:
    """Turns the classes that a table predicts into the pool's labels. `names` are those of --classes."""

    def __init__(self, labels: Sequence[str], names: Sequence[str] | None, mapping: ClassMap) -> None:
        self.labels = np.array(labels)
        self.names = names or []
        self.mapping = mapping

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(texts, return_inverse=True)
        written, labels = distinct.tolist(), set(self.labels.tolist())
        by_position = {t: self.names[int(t)] for t in written if t.isdecimal() and int(t) < len(self.names)}
        named = [by_position.get(text, text) for text in written]
        if labels & set(written) and not (len(by_position) == len(written) and labels & set(named)):
            named = written
        as_label = ClassFinder(named).labels_by_column(sorted(labels), self.mapping)
        return np.array([as_label.get(index, text) for index, text in enumerate(named)])[places].reshape(texts.shape)

    def accuracy(self, texts: np.ndarray) -> float:
        return float(np.mean(self(texts) == self.labels))

    def require_a_match(self, texts: np.ndarray, whose: str) -> None:
        if not np.isin(self(texts), self.labels).any():
            match_classes(self.labels.tolist(), np.unique(texts).tolist(), self.mapping, whose)


def ranked_columns(table: Table, lookup: LabelLookup) -> TopK | None:
    """The top k in numbered columns such as index_0, prob_0, index_1, or in a column of lists of each."""
    numbered: dict[str, dict[int, int]] = defaultdict(dict)
    series = {}
    for column, title in table.titles.items():
        if match := _RANKED.fullmatch(key(title)):
            numbered[match[1] + match[3]][int(match[2])] = column
        elif len(_items(table.text(0, column))) > 1:
            lists = list(map(_items, table.texts(column)))
            if len(set(map(len, lists))) == 1:
                series[key(title)] = np.array(lists)
    if len(numbered) + len(series) < 2:  # one numbered series is a score for each class
        return None
    for stem, columns in numbered.items():
        series[stem] = np.array([table.texts(columns[rank]) for rank in sorted(columns)]).T
    for stem in filter(_SCORE.search, series):
        values = numbers(series[stem].ravel().tolist()).reshape(series[stem].shape)
        others = [
            texts
            for other, texts in series.items()
            if texts.shape == values.shape and not _SCORE.search(other) and not np.any(numbers(texts[:, 0]) % 1 > 0)
        ]
        if others and not np.any(np.diff(values, axis=1) > 0):
            return TopK(max(others, key=lambda texts: lookup.accuracy(texts[:, 0])), values)
    return None


def _items(text: str) -> list[str]:
    """The items of a list as JSON, Python or NumPy writes it."""
    if text.startswith("["):
        return ["".join(parts) for parts in _ITEM.findall(text)]
    return text.split("; ")


def predicted_column(table: Table, lookup: LabelLookup) -> int | None:
    """The column that is titled as predictions; or else one of classes that does not simply repeat the labels."""
    if (column := table.find(PREDICTED)) is not None:
        return column
    for column, title in table.titles.items():
        if key(title) in LABEL or re.search("pred|class|label|top", key(title)):
            texts = np.array(table.texts(column))
            if "" not in texts and np.isin(lookup(texts), lookup.labels).mean() > 0.5 and lookup.accuracy(texts) < 1:
                return column
    return None


def top_k_scores(top: TopK, lookup: LabelLookup, source: ScoreSource) -> Scores:
    """The scores, where a true class that is not listed gets an even share of the rest, at most the last listed's."""
    if len(blank := np.flatnonzero((top.classes == "").any(axis=1))):
        raise BiaslensError(f"{source.row(blank[0])}: a predicted class is blank. Score that image again.")
    probabilities = to_probabilities(top.probabilities, scale_of(top.probabilities, source, "some"), source)
    count = probabilities.shape[1]
    reading = f"the top {count} of each image"
    if not any(lookup.labels.tolist()):
        return Scores(probabilities[:, 0], lookup(top.classes[:, 0]), reading=reading)
    lookup.require_a_match(top.classes, source.name)
    classes = lookup(top.classes)
    listed = classes == lookup.labels[:, None]
    unlisted = max(len(np.union1d(classes, lookup.labels)), len(lookup.names)) - count
    share = np.clip((1 - probabilities.sum(axis=1)) / max(unlisted, 1), 0, probabilities[:, -1])
    known = listed.any(axis=1)
    confidence = np.where(known, np.minimum((probabilities * listed).sum(axis=1), 1), share)
    notes = []
    if not known.all() and not (count == 1 and is_binary(top, lookup)):
        notes.append(
            f"The scores are the top {count} of each image. For {np.sum(~known):,} of {len(known):,} images the true "
            "class is not among them, and its probability is estimated from what is left. Errors are exact."
        )
    shown = {
        "top_classes": np.char.encode(classes[:, :TOP_CLASSES], errors="backslashreplace"),
        "top_probabilities": probabilities[:, :TOP_CLASSES].astype(np.float32),
    }
    return Scores(confidence, classes[:, 0], notes=notes, top=shown, reading=reading)


def is_binary(top: TopK, lookup: LabelLookup) -> bool:
    """Whether there are just two classes, so that the top probability gives the other's too."""
    classes = np.union1d(lookup(top.classes), lookup.labels)
    return len(classes) == 2 and len(lookup.names) <= 2 and top.probabilities.min() >= 0.5 - _SLACK
