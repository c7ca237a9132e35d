"""A table of scores: line its rows up with the pool, and tell which columns score which classes."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.paths import clean, matched_rows
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.arrays import match_outputs, per_class, sigmoid_of, true_class_only, without_one_label
from biaslens.inputs.scores.checks import refuse_sorted_rows, scored_class, thresholded_class
from biaslens.inputs.scores.classes import ClassFinder, ClassMap, stands_for
from biaslens.inputs.scores.probabilities import Scores
from biaslens.inputs.scores.scale import SUM_SLACK, ScoreSource
from biaslens.inputs.scores.top_k import LabelLookup, TopK, is_binary, predicted_column, ranked_columns, top_k_scores
from biaslens.inputs.tables.table import Table
from biaslens.inputs.tables.titles import CONFIDENCE, LABEL, OF_TRUE_CLASS, PREDICTED, key

_WORDS = r"(?:probability|proba|probs?|p|scores?|logits?|pred|softmax|conf|confidence|class|output)"
_DECORATED = re.compile(rf"(?:{_WORDS}[\s_:.(\[-]+)+(.+?)[)\]]?|(.+?)[\s_(\[-]+(?:{_WORDS}|%)[)\]]?", re.IGNORECASE)
_BOOKKEEPING = {"", "index", "unnamed0", "id", "row", "no", "split", "fold", "correct", "loss", "entropy"}
_SCORE = re.compile("prob|score|conf")
_EXACT = 1e-3  # a sum that leaves no room for another class
_YES_NO = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"}, {"negative", "positive"})


def scored_classes(table: Table, *, once: bool = False) -> list[str]:
    """What the columns may be the scores of. With `once`, only the likeliest reading of each."""
    titles = table.titles.values()
    if once:
        plain = [name for name in titles if key(name) not in (*_BOOKKEEPING, *LABEL)]
        return list(filter(None, map(_undecorated, plain))) or plain
    return [*titles, *(bare for name in titles if (bare := _undecorated(name)))]


def scores_from_table(
    table: Table,
    pool: Pool,
    mapping: ClassMap,
    multi_labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    top_k: bool = False,
    score_type: str | None = None,
) -> Scores:
    """Scores in the pool's order. An unreadable image needs none, and gets NaN.

    `multi_labels` are those of a multi-label pool, and `classes` name the numbers that the table predicts.
    """
    table, own, notes = _aligned(table, pool)
    source = ScoreSource(table.source, lambda row: f'{table.where(row)} ("{pool.names[own[row]]}")', score_type)
    lookup = LabelLookup([pool.labels[row] for row in own], classes, mapping)
    if not multi_labels and (top := ranked_columns(table, lookup)):
        scores = top_k_scores(top, lookup, source)
    else:
        scores = _from_columns(table, lookup, multi_labels, top_k, source, set(map(key, pool.columns)))
    confidence = np.full((len(pool), *scores.confidence.shape[1:]), np.nan)
    predicted = np.full(len(pool), "", dtype=object)
    confidence[own] = scores.confidence
    predicted[own] = scores.predicted
    known = None if scores.predicted is None else predicted.astype(str)
    likeliest = {name: np.zeros((len(pool), array.shape[1]), array.dtype) for name, array in scores.top.items()}
    for name, array in likeliest.items():
        array[own] = scores.top[name]
    return replace(scores, confidence=confidence, predicted=known, top=likeliest, notes=notes + scores.notes)


def _aligned(table: Table, pool: Pool) -> tuple[Table, list[int], list[str]]:
    """The table with one row for each of the pool's images that it has, their rows in the pool, and notes."""
    names = table.texts(table.file_column)
    compared = [column for column, title in table.titles.items() if key(title) not in _BOOKKEEPING]
    first: dict[int, int] = {}
    repeats = extra = 0
    for row, (name, image) in enumerate(zip(names, matched_rows(names, pool.names, table.where), strict=True)):
        if image is None:
            if not name or (pool.root and not os.path.exists(pool.root / clean(name))):  # noqa: PTH110
                problem = f'"{name}" is not in {pool.root}' if name else "the file name is blank"
                remedy = "Write paths relative to the pool, or remove the row."
                raise BiaslensError(f"{table.where(row)}: {problem}. {remedy}")
            extra += 1
        elif (earlier := first.setdefault(image, row)) != row:
            if any(table.text(earlier, column) != table.text(row, column) for column in compared):
                both = f"{table.source} rows {table.row_numbers[earlier]} and {table.row_numbers[row]}"
                raise BiaslensError(f'{both} give "{name}" different scores. Keep the right one.')
            repeats += 1
    if absent := pool.lacking(first):
        raise BiaslensError(
            f"{table.source} has no row for {absent}. Score every image, or list only the scored ones in a table "
            "given as --labels."
        )
    notes = [f"{repeats} repeated rows of scores count once."] if repeats else []
    notes += [f"{extra} rows of scores are for other images than those audited, and are left out."] if extra else []
    return table.take(list(first.values())) if notes else table, list(first), notes


def _from_columns(
    table: Table,
    lookup: LabelLookup,
    multi_labels: Sequence[str] | None,
    top_k: bool,
    source: ScoreSource,
    known: set[str],
) -> Scores:
    """The scores in a column for each class, or in one for each image. `known` are the label table's columns."""
    labels: list[str] = lookup.labels.tolist()
    wanted = {name for label in set(multi_labels or filter(None, labels)) for name in stands_for(label, lookup.mapping)}
    prediction = _lone_prediction(table, labels)
    names = _numeric_columns(table, wanted, prediction)
    finder, places = ClassFinder(list(names.values())), list(names)
    matched = {places[index] for name in wanted for index in finder.find(name)}
    # A class's own name, such as "problem", says nothing of what the numbers are.
    kinds = [_decoration(table.header[column]) for column in names]
    kinds += [table.header[column] for column in names if len(names) == 1 and not matched]
    source = replace(source, titles=" ".join(map(key, kinds)))

    confidence = table.find(CONFIDENCE)
    if not wanted and confidence is not None and (top := table.find(PREDICTED)) is not None:
        scores = true_class_only(_matrix(table, [confidence], source), table.texts(top), source)
        return replace(scores, predicted=np.array(table.texts(top)), binary=None, top={})
    if multi_labels and not names:
        raise BiaslensError(
            f"{table.source} has no scores for {listing(multi_labels, 3)}. Give a column for each label."
        )
    if names and (multi_labels or not wanted):
        columns = sorted(matched) or _summing_to_one(table, places)
        classes = [names[column] for column in columns]
        return without_one_label(_matrix(table, columns, source), classes, multi_labels, lookup.mapping, source)
    if prediction is not None and not matched:
        return _second_class_score(table, prediction, table.header[prediction], labels, source)
    lone = [column for column in names if len(names) == 1 or _SCORE.search(key(names[column]))]
    single = confidence if confidence is not None or len(lone) != 1 else lone[0]
    is_unmatched = len(matched) < len(wanted) if confidence is not None else not matched
    if single is not None and is_unmatched and (one := _one_score(table, single, lookup, top_k, source)):
        return one
    if not names:
        raise BiaslensError(
            f"{table.source} has no scores among {listing(table.header, 12)}. It needs a column of numbers for each "
            'class, or the columns "confidence" (of the true class) and "predicted".'
        )
    if len(names) == 1 and not matched:
        return _second_class_score(table, places[0], names[places[0]], labels, source)
    columns = _class_columns(table, names, matched, known)
    match = match_outputs(labels, [names[column] for column in columns], len(columns), lookup.mapping, table.source)
    values = _matrix(table, columns, source)
    refuse_sorted_rows(values, labels, table.source)
    return per_class(values, labels, match, source)


def _numeric_columns(table: Table, wanted: set[str], prediction: int | None) -> dict[int, str]:
    """The columns that may score a class, each with that class: its title, or the title without a word like "prob"."""
    special = {table.find(aliases) for aliases in (LABEL, PREDICTED, CONFIDENCE)} - {prediction}

    def may_score(column: int, title: str) -> bool:
        is_other = column in special or key(title) in _BOOKKEEPING
        return title in wanted or (not is_other and np.isfinite(table.numbers(column)).mean() > 0.5)

    def matches(names: dict[int, str]) -> int:
        finder = ClassFinder(list(names.values()))
        return sum(bool(finder.find(name)) for name in wanted)

    titled = {column: title for column, title in table.titles.items() if may_score(column, title)}
    bare = {column: name for column, title in titled.items() if (name := _undecorated(title))}
    return max(titled, bare, key=matches) if wanted else bare or titled


def _matrix(table: Table, columns: Sequence[int], source: ScoreSource) -> np.ndarray:
    values = np.column_stack([table.numbers(column) for column in columns])
    for row, index in np.argwhere(np.isnan(values))[:1]:
        text, title = table.text(row, columns[index]), table.header[columns[index]]
        problem = f'"{text}", which is not a score' if text else "blank"
        raise BiaslensError(f'{source.row(row)}: "{title}" is {problem}. Score that image again.')
    return values


def _lone_prediction(table: Table, labels: Sequence[str]) -> int | None:
    """A column such as "prediction", if it scores the second of two labels: it has fractions, or is all there is."""
    column = table.find(PREDICTED)
    if column is None or {label.casefold() for label in labels} not in _YES_NO:
        return None
    is_alone = not any(map(table.has_fractions, range(len(table.header))))
    return (
        column if table.has_fractions(column) or (is_alone and np.isin(table.numbers(column), (0, 1)).all()) else None
    )


def _undecorated(title: str) -> str | None:
    return next(filter(None, match.groups())) if (match := _DECORATED.fullmatch(title)) else None


def _decoration(title: str) -> str:
    match = _DECORATED.fullmatch(title)
    return title[: match.start(match.lastindex or 0)] + title[match.end(match.lastindex or 0) :] if match else ""


def _shares(table: Table, columns: Iterable[int]) -> tuple[list[int], np.ndarray]:
    """The columns that lie between 0 and 1, and by how much each row of them misses a sum of one."""
    shares = [each for each in columns if np.nanmin(table.numbers(each)) >= 0 and np.nanmax(table.numbers(each)) <= 1]
    return shares, np.asarray(sum(map(table.numbers, shares))) - 1


def _summing_to_one(table: Table, columns: list[int]) -> list[int]:
    """The columns of probabilities if they are complete, and otherwise all, for a pool with no labels to go by."""
    shares, misses = _shares(table, columns)
    return shares if abs(np.nanmedian(misses)) < SUM_SLACK else columns


def _class_columns(table: Table, names: dict[int, str], matched: set[int], known: set[str]) -> list[int]:
    """The labels' own columns, and the others that score classes which the pool lacks (and are not, say, an age)."""
    if len(matched) in (0, len(names)):
        return list(names)
    own = np.column_stack([table.numbers(column) for column in matched])
    totals = np.nansum(own, axis=1)
    if len(matched) > 1 and any(np.abs(totals / whole - 1).max() < _EXACT for whole in (1, 100)):
        return sorted(matched)
    shares, misses = _shares(table, names)
    if matched <= set(shares) and np.nanmax(np.abs(misses)) < _EXACT:
        return shares
    bounded = np.nanmedian(own.min(axis=1)) >= 0 and np.nanmedian(own.max(axis=1)) <= 1
    fractional = bool(np.any(own % 1 > 0))

    def scores_a_class(column: int) -> bool:
        values = table.numbers(column)[np.isfinite(table.numbers(column))]
        counts = fractional and values.max() >= 1 and not np.any(values % 1)
        return key(names[column]) not in known and not counts and not (bounded and np.median(values) > 1)

    return [column for column in names if column in matched or scores_a_class(column)]


def _second_class_score(table: Table, column: int, title: str, labels: list[str], source: ScoreSource) -> Scores:
    """The scores in a column that names no class, where the labels are such as 0 and 1."""
    values = _matrix(table, [column], source)
    present = sorted(set(labels), key=str.casefold)
    if len(present) > 1 and {label.casefold() for label in present} not in _YES_NO:
        raise BiaslensError(
            f'{source.name}: cannot tell what "{title}" is the score of. Name that column after its class '
            f'({listing(present)}), or "confidence" if it is the probability of each image\'s true class.'
        )
    return sigmoid_of(present[-1], values, labels, source)


def _one_score(table: Table, column: int, lookup: LabelLookup, top_k: bool, source: ScoreSource) -> Scores | None:
    """The scores in a column that is of the true class, or of the predicted one. None if it is of neither."""
    title, labels, values = table.header[column], lookup.labels.tolist(), _matrix(table, [column], source)
    is_explicit, is_confidence = key(title) in OF_TRUE_CLASS, key(title) in CONFIDENCE
    if (predictions := predicted_column(table, lookup)) is None:
        if top_k:
            raise BiaslensError(
                f'--top-k: {table.source} has no predicted classes. Add them as the column "predicted".'
            )
        if is_confidence and not is_explicit and (label := scored_class(values[:, 0], labels)):
            raise BiaslensError(
                f'{table.source}: "{title}" looks like the probability of the class "{label}". If it is, name the '
                f'column "{label}"; if it is that of each image\'s true class, name it "true_class_probability".'
            )
        return replace(true_class_only(values, labels, source), is_explicit=is_explicit) if is_confidence else None
    texts = np.array(table.texts(predictions))
    if "" in texts:
        raise BiaslensError(
            f"{source.row(texts.tolist().index(''))}: the predicted class is blank. Score that image again."
        )
    lookup.require_a_match(texts, f'the column "{table.header[predictions]}" of {table.source}')
    top, predicted = TopK(texts[:, None], values), lookup(texts)
    wrong = np.flatnonzero(predicted != lookup.labels)
    if not is_explicit and (label := thresholded_class(values[:, 0], predicted, lookup.labels)):
        return replace(sigmoid_of(label, values, labels, source), predicted=predicted, top={}, notes=[])
    # The true class of a wrong answer cannot have more than half, unless one of two classes has its own threshold.
    sure = wrong[values[wrong, 0] > (51 if np.median(values) > 1 else 0.51)]
    tolerated = len(wrong) * (0.25 if len(set(labels)) == 2 else 0.02)
    contradicted = len(set(labels)) > 1 and len(sure) > max(tolerated, 1)
    if top_k or (not is_explicit and is_binary(top, lookup) and (len(wrong) or not is_confidence)):
        return top_k_scores(top, lookup, source)
    if is_explicit or (is_confidence and not contradicted):
        scores = true_class_only(values, labels, source)
        notes = [note for note in scores.notes if "predicted from" not in note]
        return replace(scores, predicted=predicted, top={}, notes=notes, is_explicit=is_explicit)
    if not is_confidence and len(set(labels)) <= 2 and values.min() < 0.5:
        return None  # one class's sigmoid, beside the predictions that follow from it
    evidence = f"{source.row(sure[0])} is predicted wrongly, yet has more than half. So " if len(sure) else ""
    raise BiaslensError(
        f'{evidence}"{title}" of {table.source} seems to be the probability of the predicted class, in '
        f'"{table.header[predictions]}", where an audit needs that of the true class. Give a score for each class; or '
        "add --top-k, which estimates it for the errors. If it is the true class's, name it "
        '"true_class_probability".'
    )
