"""A table of scores: line its rows up with the pool, and tell which columns score which classes."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from biaslens.core.errors import BiaslensError, listing
from biaslens.inputs.paths import Locator, clean
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.arrays import match_outputs, per_class, true_class_only, without_one_label
from biaslens.inputs.scores.checks import refuse_sorted_rows, scored_class, thresholded_class
from biaslens.inputs.scores.classes import ClassFinder, ClassMap, stands_for
from biaslens.inputs.scores.probabilities import Scores
from biaslens.inputs.scores.scale import ScoreSource
from biaslens.inputs.scores.top_k import Spelling, TopK, is_binary, predicted_column, ranked_columns, top_k_scores
from biaslens.inputs.tables.table import Table
from biaslens.inputs.tables.titles import CONFIDENCE, LABEL, OF_TRUE_CLASS, PREDICTED, key

_WORDS = r"(?:probability|proba|probs?|p|scores?|logits?|pred|softmax|conf|confidence|class|output)"
_DECORATED = re.compile(rf"(?:{_WORDS}[\s_:.(\[-]+)+(.+?)[)\]]?|(.+?)[\s_(\[-]+(?:{_WORDS}|%)[)\]]?", re.IGNORECASE)
_BOOKKEEPING = {"", "index", "unnamed0", "id", "row", "no", "split", "fold", "correct", "loss", "entropy"}
_SCORE = re.compile("prob|score|conf")
_YES_NO = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"}, {"negative", "positive"})


def scored_classes(table: Table, *, once: bool = False) -> list[str]:
    """What the columns may be the scores of. With `once`, only the likeliest reading of each."""
    titles = [name for column, name in enumerate(table.header) if column != table.file_column]
    if once:
        plain = [name for name in titles if key(name) not in (*_BOOKKEEPING, *LABEL)]
        return list(filter(None, map(_undecorated, plain))) or plain
    return [*titles, *(bare for name in titles if (bare := _undecorated(name)))]


def scores_from_table(
    table: Table,
    pool: Pool,
    mapping: ClassMap,
    several: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    top_k: bool = False,
    score_type: str | None = None,
) -> Scores:
    """Scores in the pool's order. An unreadable image needs none, and gets NaN.

    `several` are a multi-label pool's labels, and `classes` name the numbers that the table predicts.
    """
    own, firsts, notes = _align(table, pool)
    labels = [pool.labels[row] for row in own]
    source = ScoreSource(table.source, lambda row: f'{table.where(firsts[row])} ("{pool.names[own[row]]}")', score_type)
    spelling = Spelling(labels, classes, mapping)
    if not several and (top := ranked_columns(table, firsts, spelling)):
        scores = top_k_scores(top, spelling, source)
    else:
        scores = _interpret(table, firsts, spelling, pool, mapping, several, top_k, source)
    confidence = np.full((len(pool), *scores.confidence.shape[1:]), np.nan)
    predicted = np.full(len(pool), "", dtype=object)
    confidence[own] = scores.confidence
    predicted[own] = scores.predicted
    known = None if scores.predicted is None else predicted.astype(str)
    likeliest = {name: np.zeros((len(pool), array.shape[1]), array.dtype) for name, array in scores.top.items()}
    for name, array in likeliest.items():
        array[own] = scores.top[name]
    return replace(scores, confidence=confidence, predicted=known, top=likeliest, notes=notes + scores.notes)


def _align(table: Table, pool: Pool) -> tuple[list[int], list[int], list[str]]:
    """The pool's rows that have scores, and the table's row for each."""
    locator = Locator(pool.names)
    first = dict[int, int]()
    repeats = []
    extra = 0
    for row, name in enumerate(table.texts(table.file_column)):
        image = locator.find(name, table.where(row)) if name else None
        if image is not None:
            repeats += [(first[image], row)] if first.setdefault(image, row) != row else []
        elif name and (pool.root is None or os.path.exists(pool.root / clean(name))):  # noqa: PTH110
            extra += 1
        else:
            problem = f'"{name}" is not in {pool.root}' if name else "the file name is blank"
            raise BiaslensError(f"{table.where(row)}: {problem}. Write paths relative to the pool, or remove the row.")
    compared = [c for c, name in enumerate(table.header) if c != table.file_column and key(name) not in _BOOKKEEPING]
    for earlier, row in repeats:
        if any(table.text(earlier, column) != table.text(row, column) for column in compared):
            name = table.text(row, table.file_column)
            raise BiaslensError(f'{table.where(earlier, row)} give "{name}" different scores. Keep the right one.')
    missing = [row for row in range(len(pool)) if row not in first]
    if not first or any(pool.readable(row) for row in missing):
        names = [pool.names[row] for row in missing]
        raise BiaslensError(
            f"{table.source} has no row for {listing(names, 3)}. Score every image, or list only the scored ones "
            "in a table given as --labels."
        )
    notes = [f"{len(repeats)} repeated rows of scores count once."] if repeats else []
    notes += [f"{extra} rows of scores are for other images than those audited, and are left out."] if extra else []
    return list(first), list(first.values()), notes


def _interpret(
    table: Table,
    rows: list[int],
    spelling: Spelling,
    pool: Pool,
    mapping: ClassMap,
    several: Sequence[str] | None,
    top_k: bool,
    source: ScoreSource,
) -> Scores:
    labels: list[str] = spelling.labels.tolist()
    wanted = {name for label in set(several or filter(None, labels)) for name in stands_for(label, mapping)}
    titles = {column: name for column, name in enumerate(table.header) if column != table.file_column}
    special = {table.find(aliases) for aliases in (LABEL, PREDICTED, CONFIDENCE)}
    if (predicted := _lone_prediction(table, labels)) is not None:
        special.remove(predicted)
    titles = {
        column: name
        for column, name in titles.items()
        if name in wanted or not (column in special or key(name) in _BOOKKEEPING)
    }
    parsed = {column: _numbers(table, column, rows) for column in titles}
    numeric = [column for column in titles if np.isfinite(parsed[column]).mean() > 0.5 or titles[column] in wanted]
    bare = {column: name for column in numeric if (name := _undecorated(titles[column]))}
    options = [{column: titles[column] for column in numeric}, bare][:: -1 if bare and not wanted else 1]
    names = max(
        options,
        key=lambda named: sum(bool(ClassFinder([*named.values(), ""]).find(name)) for name in sorted(wanted)[:5]),
    )
    finder = ClassFinder([*names.values(), ""])
    matched = {list(names)[index] for name in wanted for index in finder.find(name) if index < len(names)}

    def matrix(columns: Sequence[int]) -> np.ndarray:
        values = np.column_stack([parsed[c] if c in parsed else _numbers(table, c, rows) for c in columns])
        for row, index in np.argwhere(np.isnan(values))[:1]:
            text = table.text(rows[row], columns[index])
            title = table.header[columns[index]]
            problem = f'"{text}", which is not a score' if text else "blank"
            raise BiaslensError(f'{source.row(row)}: "{title}" is {problem}. Score that image again.')
        return values

    # A class's own name, such as "problem", says nothing of what the numbers are.
    kinds = [_decoration(titles[column]) for column in names if column in bare]
    kinds += [titles[column] for column in names if len(names) == 1 and column not in matched]
    source = replace(source, titles=" ".join(map(key, kinds)))
    confidence = table.find(CONFIDENCE)
    if not wanted and confidence is not None and (top := table.find(PREDICTED)) is not None:
        tops = np.array(table.texts(top))[rows]
        return replace(
            true_class_only(matrix([confidence]), tops.tolist(), source), predicted=tops, binary=None, top={}
        )
    if names and (several or not wanted):
        columns = sorted(matched) if matched else _summing_to_one(names, parsed)
        return without_one_label(matrix(columns), [names[c] for c in columns], several, mapping, source)
    lone = [column for column in names if _SCORE.search(key(names[column]))] if len(names) > 1 else list(names)
    if predicted is not None and not matched:
        return _one_unnamed_column(matrix([predicted]), labels, titles[predicted], source)
    single = confidence if confidence is not None or len(lone) != 1 else lone[0]
    unmatched = len(matched) < len(wanted) if confidence is not None else not matched
    one = (
        single is not None and unmatched and _one_score(table, single, matrix([single]), rows, spelling, top_k, source)
    )
    if one:
        return one
    if not names:
        raise BiaslensError(
            f"{table.source} has no scores among {listing(table.header, 12)}. It needs a column of numbers for each "
            'class, or the columns "confidence" (of the true class) and "predicted".'
        )
    if len(names) == 1 and not matched:
        return _one_unnamed_column(matrix(list(names)), labels, next(iter(names.values())), source)
    columns = _class_columns(names, matched, parsed, set(map(key, pool.columns)))
    match = match_outputs(labels, [names[column] for column in columns], len(columns), mapping, table.source)
    values = matrix(columns)
    refuse_sorted_rows(values, labels, table.source)
    return per_class(values, labels, match, source)


def _lone_prediction(table: Table, labels: Sequence[str]) -> int | None:
    """A column such as "prediction", if it scores the second of two labels: it has fractions, or is all there is."""
    column = table.find(PREDICTED)
    if column is None or {label.casefold() for label in labels} not in _YES_NO:
        return None
    values = table.numbers(column)
    is_alone = not any(map(table.has_fractions, range(len(table.header))))
    return column if table.has_fractions(column) or (is_alone and np.isin(values, (0, 1)).all()) else None


def _undecorated(title: str) -> str | None:
    return next(filter(None, match.groups())) if (match := _DECORATED.fullmatch(title)) else None


def _decoration(title: str) -> str:
    match = _DECORATED.fullmatch(title)
    return title[: match.start(match.lastindex or 0)] + title[match.end(match.lastindex or 0) :] if match else ""


def _summing_to_one(names: dict[int, str], parsed: dict[int, np.ndarray]) -> list[int]:
    """With no labels to go by: the columns of probabilities if they are complete, and otherwise all."""
    bounded = [column for column in names if np.nanmin(parsed[column]) >= 0 and np.nanmax(parsed[column]) <= 1]
    return bounded if abs(np.nanmedian(sum(parsed[column] for column in bounded)) - 1) < 0.02 else list(names)


def _class_columns(
    names: dict[int, str], matched: set[int], parsed: dict[int, np.ndarray], known: set[str]
) -> list[int]:
    """The labels' own columns, and the others that score classes which the pool lacks (and are not, say, an age)."""
    if len(matched) in (0, len(names)):
        return list(names)
    own = np.column_stack([parsed[column] for column in matched])
    totals = np.nansum(own, axis=1)
    if len(matched) > 1 and any(np.abs(totals / whole - 1).max() < 1e-3 for whole in (1, 100)):
        return sorted(matched)
    shares = [column for column in names if np.nanmin(parsed[column]) >= 0 and np.nanmax(parsed[column]) <= 1]
    if matched <= set(shares) and np.nanmax(np.abs(sum(parsed[column] for column in shares) - 1)) < 1e-3:
        return shares
    bounded = np.nanmedian(own.min(axis=1)) >= 0 and np.nanmedian(own.max(axis=1)) <= 1
    fractional = bool(np.any(own % 1 > 0))

    def scores_a_class(column: int) -> bool:
        values = parsed[column][np.isfinite(parsed[column])]
        counts = fractional and values.max() >= 1 and not np.any(values % 1)
        return key(names[column]) not in known and not counts and not (bounded and np.median(values) > 1)

    return [column for column in names if column in matched or scores_a_class(column)]


def _numbers(table: Table, column: int, rows: list[int]) -> np.ndarray:
    values = table.numbers(column)
    return values if len(rows) == len(values) else values[rows]  # the rows ascend


def _one_unnamed_column(values: np.ndarray, labels: list[str], title: str, source: ScoreSource) -> Scores:
    present = sorted(set(labels), key=str.casefold)
    if len(present) > 1 and {label.casefold() for label in present} not in _YES_NO:
        raise BiaslensError(
            f'{source.name}: cannot tell what "{title}" is the score of. Name that column after its class '
            f'({listing(present)}), or "confidence" if it is the probability of each image\'s true class.'
        )
    return per_class(values, labels, match_outputs(labels, present[-1:], 1, {}, source.name), source)


def _one_score(
    table: Table, column: int, values: np.ndarray, rows: list[int], spelling: Spelling, top_k: bool, source: ScoreSource
) -> Scores | None:
    """A column that names no class: the probability of the true class, or of the predicted one. None if neither."""
    title, labels = table.header[column], spelling.labels.tolist()
    is_explicit, is_confidence = key(title) in OF_TRUE_CLASS, key(title) in CONFIDENCE
    if (predictions := predicted_column(table, rows, spelling)) is None:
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
    texts = np.array(table.texts(predictions))[rows]
    if "" in texts:
        raise BiaslensError(
            f"{source.row(texts.tolist().index(''))}: the predicted class is blank. Score that image again."
        )
    spelling.require_a_match(texts, f'the column "{table.header[predictions]}" of {table.source}')
    top, predicted = TopK(texts[:, None], values), spelling(texts)
    wrong = np.flatnonzero(predicted != spelling.labels)
    if not is_explicit and (label := thresholded_class(values[:, 0], predicted, spelling.labels)):
        scores = per_class(values, labels, match_outputs(labels, [label], 1, {}, table.source), source)
        return replace(scores, predicted=predicted, top={}, notes=[])
    # The true class of a wrong answer cannot have more than half, unless one of two classes has its own threshold.
    sure = wrong[values[wrong, 0] > (51 if np.median(values) > 1 else 0.51)]
    tolerated = len(wrong) * (0.25 if len(set(labels)) == 2 else 0.02)
    contradicted = len(set(labels)) > 1 and len(sure) > max(tolerated, 1)
    if top_k or (not is_explicit and is_binary(top, spelling) and (len(wrong) or not is_confidence)):
        return top_k_scores(top, spelling, source)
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
