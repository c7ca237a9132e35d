"""Everything that a scan is given, read and checked against each other before the slow work."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.core.console import log
from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.identity import identifies_people
from biaslens.core.types import Task
from biaslens.inputs.embeddings import read_embeddings
from biaslens.inputs.locations import is_location
from biaslens.inputs.paths import matched_rows
from biaslens.inputs.pools.groups import NO_GROUP, dependent_groups, implied_group, is_group_title, known_groups
from biaslens.inputs.pools.majority import usual_values
from biaslens.inputs.pools.multilabel import Truth, indicator_columns, read_truth
from biaslens.inputs.pools.objects import is_table, open_pool
from biaslens.inputs.pools.pixel_ranges import with_pixel_ranges
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.splits import TRAIN, audited_rows, splits_in, splits_of
from biaslens.inputs.scores.agreement import Agreement, agreement, multi_label_agreement
from biaslens.inputs.scores.arrays import scores_from_array
from biaslens.inputs.scores.checks import lone_score_doubts, softmax_notes
from biaslens.inputs.scores.classes import ClassFinder, ClassMap
from biaslens.inputs.scores.long_tables import widened
from biaslens.inputs.scores.probabilities import Scores
from biaslens.inputs.scores.tables import scored_classes, scores_from_table
from biaslens.inputs.tables.table import Columns, Table
from biaslens.inputs.tables.titles import key

UNLABELLED = (
    "The images have no labels, so each is filed under its predicted class, and its top probability is tested. "
    "Read “true class” as the predicted one. Accuracy is unknown, and "
    "errors that the model is confident of cannot be seen this way."
)


@dataclass(frozen=True, kw_only=True)
class Intake:
    """The part of the pool to audit. The arrays have a row for each of its images."""

    pool: Pool
    task: Task
    truth: Truth | None
    scores: Scores | None
    vectors: np.ndarray | None  # in the order of `pool.ranks`
    encoder: str | None  # that made the vectors
    groups: np.ndarray | None
    group_name: str | None
    known_columns: dict[str, np.ndarray]  # those of --attribute
    usual: dict[str, dict[str, str]]
    notes: list[str]

    def agreement(self, scores: Scores, rows: np.ndarray | slice = slice(None)) -> Agreement:
        """How the labels of these rows agree with their scores."""
        if self.truth:
            return multi_label_agreement(scores, self.truth.answers[rows], self.truth.labels)
        return agreement(scores, np.array(self.pool.labels)[rows]) if self.pool.labelled else Agreement(True)

    @property
    def doubts(self) -> list[Doubt]:
        """What speaks against the scores that were given."""
        if self.scores is None:
            return []
        lone = lone_score_doubts(self.scores, np.array(self.pool.labels)) if self.pool.labelled else []
        return [*lone, *filter(None, [self.agreement(self.scores).doubt])]


def open_inputs(pool: Any, labels: Any, scores: Any, columns: Columns, classes: list[str] | None) -> Pool:
    """The whole pool with its labels. Without a pool or labels, the score table may hold them."""
    is_one_file = is_location(labels) and is_location(scores) and str(labels) == str(scores)
    if is_one_file or (pool is None and labels is None and is_table(scores)):
        wide = widened(table := Table.read(scores, "the score table", columns.file))
        return replace(open_pool(pool, table if is_one_file else wide, columns), score_table=wide)
    if labels is None and columns.task == "unlabelled" and not is_table(pool) and not hasattr(pool, "features"):
        labels = [""] * len(scores if pool is None else pool)
    if labels is not None and not is_table(labels) and (indicators := indicator_columns(labels, classes)):
        return replace(open_pool(pool, [""] * len(labels), replace(columns, task="multi-label")), columns=indicators)
    return open_pool(pool, labels, columns)


def take_in(
    whole: Pool,
    *,
    scores: Any,
    classes: list[str] | None,
    mapping: ClassMap,
    embeddings: Any,
    group: Any,
    attribute: Any,
    split: str | None,
    columns: Columns,
    private: bool = False,
) -> Intake:
    """The part of the pool to audit, with all that was given for it. `classes` are the model's, or an array's."""
    table, whole = whole.score_table, replace(whole, score_table=None)
    if table is None and is_table(scores):
        table = widened(Table.read(scores, "the score table", columns.file))
    known = attribute if isinstance(attribute, Mapping) else _distinct_columns(np.atleast_1d(attribute).tolist())
    scored = scored_classes(table) if table else classes or []
    option_columns = [each for each in (group, *known.values()) if isinstance(each, str)]
    task, truth = _task(whole, scored, mapping, columns.task, option_columns)
    class_columns = [] if whole.labelled else list(filter(ClassFinder(scored).find, whole.columns))
    whole = _with_columns_of(table, whole, option_columns) if table else whole
    group, of_group = _chosen_group(whole, group)
    groups = None if group is None else dependent_groups(whole, group)
    known_columns = {name: known_groups(whole, column, private=private) for name, column in known.items()}
    if private:
        _refuse_identities(whole, known, groups)
    rows, of_split = audited_rows(whole, split, [*class_columns, *option_columns])
    for note in of_split:
        log.warning("%s", note)
    is_whole = len(rows) == len(whole)

    def audited(values: Any) -> Any:
        """An array's rows of the split. A file names its images, and need only have those."""
        return values if is_whole or is_table(values) else whole.aligned(values, "given arrays")[rows]

    def scores_of(pool: Pool, multi_labels: list[str] | None = None) -> Scores | None:
        if table:
            return scores_from_table(table, pool, mapping, multi_labels, classes, columns.top_k, columns.score_type)
        if scores is None:
            return None
        return scores_from_array(audited(scores), pool, classes, mapping, multi_labels, columns.score_type)

    if truth and columns.task is None and not whole.labelled and (one_hot := truth.single_labels):
        single = replace(whole, labels=one_hot, label_source="one-hot columns (--multi-label reads each on its own)")
        # A sigmoid for each label stays so, though the images happen to have one label each.
        if (as_single := scores_of(single.take(rows))) is None or as_single.are_exclusive:
            whole, task, truth = single, "single-label", None
    usual = _usual(whole, known_columns) if task == "single-label" else {}
    notes = [*whole.notes, *of_split, *of_group, *([UNLABELLED] if task == "unlabelled" else [])]
    pool = whole if is_whole else whole.take(rows)
    if task != "single-label":
        pool = replace(pool, labels=[""] * len(pool))
    if truth:
        notes += _unaudited(scored_classes(table, once=True) if table else scored, truth, mapping)
        truth, dropped = replace(truth, answers=truth.answers[rows]).checked(pool.origin)
        notes += dropped + truth.unknown_note()
    vectors, encoder = (None, None) if embeddings is None else read_embeddings(audited(embeddings), pool)
    given = scores_of(pool, truth.labels if truth else None)
    pool, of_pixels = with_pixel_ranges(pool)
    notes += of_pixels + _checked_reading(pool, truth, given)
    return Intake(
        pool=pool,
        task=task,
        truth=truth,
        scores=given,
        vectors=vectors,
        encoder=encoder,
        groups=None if groups is None else groups[rows],
        group_name=group if isinstance(group, str | None) else "group",
        known_columns={name: values[rows] for name, values in known_columns.items()},
        usual=usual,
        notes=notes,
    )


def _with_columns_of(table: Table, pool: Pool, wanted: Sequence[str]) -> Pool:
    """The pool, with the score table's columns of splits or groups where it has none of that name."""
    taken, asked = set(map(key, [*pool.columns, *set(pool.labels)])), set(map(key, wanted))
    needs_splits = not any(splits_of(pool)[0])
    texts = {
        title: table.texts(column)
        for column, title in table.titles.items()
        if key(title) not in taken
        and not (table.is_wide and table.has_fractions(column))
        and (
            key(title) in asked
            or (is_group_title(title) and not table.has_fractions(column))
            or (needs_splits and splits_in(title, table.texts(column)))
        )
    }
    if not texts:
        return pool
    rows = {at: row for row, at in enumerate(matched_rows(table.texts(table.file_column), pool.names, table.where))}
    columns = {title: [own[rows[at]] if at in rows else "" for at in range(len(pool))] for title, own in texts.items()}
    return replace(pool, columns=pool.columns | columns)


def _chosen_group(pool: Pool, given: Collection[Any] | None) -> tuple[Collection[Any] | None, list[str]]:
    """The column of --group, or else one that the pool implies, with a note that says so."""
    if given is not None or not (implied := implied_group(pool)):
        return None if isinstance(given, str) and given.casefold() == NO_GROUP else given, []
    note = f'Images that share a value of "{implied}" count once. To take them as independent, give --group none.'
    log.warning("%s", note)
    return implied, [note]


def _refuse_identities(pool: Pool, known: Mapping[str, Any], groups: np.ndarray | None) -> None:
    for name, column in known.items():
        if reason := identifies_people(name, pool.column(column, "--attribute"), groups):
            raise BiaslensError(
                f'A private run would publish the values of "{name}", and {reason}. Leave it out of --attribute; a '
                "column of people belongs to --group. If many people share each value, put what the values are in the "
                'column\'s title, with a word such as "site", "device" or "type".'
            )


def _checked_reading(pool: Pool, truth: Truth | None, scores: Scores | None) -> list[str]:
    """Print how the labels and the scores were read. Returns what speaks against that reading."""
    if truth:
        log.info("Labels: several an image, among %s, from %s.", listing(truth.labels, 3), truth.reading)
    elif pool.labelled:
        log.info("Labels: one an image, among %s, from %s.", listing(sorted(set(pool.labels)), 3), pool.label_source)
    else:
        log.info("Labels: none.")
    if scores is None:
        return []
    log.info("Scores: %s.", scores.reading)
    warnings = softmax_notes(scores, truth.answers) if truth else []
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def _distinct_columns(names: list[str]) -> dict[str, str]:
    return {name: name for name in {key(name): name for name in names}.values()}


def _unaudited(scored: Sequence[str], truth: Truth, mapping: ClassMap) -> list[str]:
    used = ClassFinder(scored).labels_by_column(truth.labels, mapping)
    if not (others := [name for column, name in enumerate(scored) if column not in used]):
        return []
    return [f"There are scores for {listing(others)}, but no image has such a label, so they are not audited."]


def _task(
    pool: Pool, scored: list[str], mapping: ClassMap, declared: Task | None, option_columns: list[str]
) -> tuple[Task, Truth | None]:
    if declared == "unlabelled":
        return declared, None
    if truth := read_truth(pool, scored, mapping, declared=declared == "multi-label"):
        return "multi-label", truth
    if pool.labelled:
        if "" in pool.labels:
            raise BiaslensError(
                f'{pool.origin}: the label of "{pool.names[pool.labels.index("")]}" is blank. Fill it in, or remove '
                "the row; or give --multi-label if the labels are lists."
            )
        return "single-label", None
    known = set(map(key, [*scored, *option_columns]))
    others = [name for name in pool.columns if key(name) not in known]
    if unexplained := [name for name in others if not (is_group_title(name) or splits_in(name, pool.columns[name]))]:
        raise BiaslensError(
            f'{pool.origin}: cannot tell which of {listing(unexplained, 12)} holds the labels. Call it "label", or '
            "give --label-column; or --no-labels if there are none."
        )
    log.warning("%s has no class folders or label column, so it is audited without labels.", pool.origin)
    return "unlabelled", None


def _usual(pool: Pool, known_columns: dict[str, np.ndarray]) -> dict[str, dict[str, str]]:
    """Each class's usual value in each column, among the training images if any: a test split is often balanced."""
    if not known_columns:
        return {}
    training = splits_of(pool)[0] == TRAIN
    rows = training if training.any() else ~training
    labels = np.array(pool.labels)
    return {name: usual_values(labels[rows], values[rows]) for name, values in known_columns.items()}
