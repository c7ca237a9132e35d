"""A table with a row for each image and class, as one with a row for each image."""

import re

import numpy as np

from biaslens.core.errors import BiaslensError
from biaslens.inputs.tables.table import Table
from biaslens.inputs.tables.titles import key


def widened(table: Table) -> Table:
    """A long table with a column for each class, or ranked ones if its images list different classes. Others stay."""
    import pandas as pd

    files = table.texts(table.file_column)
    if len(set(files)) > len(files) / 2 or table.is_wide:
        return table
    texts = pd.DataFrame({title: table.texts(column) for column, title in enumerate(table.header) if title})
    by_image = texts.groupby(files)
    distinct = by_image.nunique()
    classes = [t for t in texts if re.search("label|class|categ|pred", key(t)) and distinct[t].sum() == len(files)]
    varying = [title for title in texts if distinct[title].max() > 1]
    scores = [title for word in ("prob|score|conf", "logit") for title in varying if re.search(word, key(title))]
    scores = scores or [title for title in varying if table.has_fractions(table.named(title))]
    if not scores or not (classes := [title for title in classes if title not in scores]):
        return table
    names = texts[max(classes, key=lambda title: not texts[title].iloc[0].isdigit())]
    rows = pd.DataFrame({"file": files, "label": names, "score": table.numbers(table.named(scores[0]))})
    if np.ptp(by_image.size()):
        raise BiaslensError(
            f"{table.source} has a row for each image and class, but more for some images. Give each as many."
        )
    if len(rows) == len(distinct) * names.nunique():
        prefix = "logit_" if "logit" in key(scores[0]) else ""
        wide = rows.pivot(index="file", columns="label", values="score").add_prefix(prefix)
    else:
        rows["rank"] = rows.sort_values("score", ascending=False, kind="stable").groupby("file").cumcount()
        wide = rows.pivot(index="file", columns="rank", values=["label", "score"])
        wide.columns = [f"{name}_{rank}" for name, rank in wide.columns]
    wide = by_image.first().drop(columns=varying).join(wide)
    numbers = pd.Series(table.row_numbers).groupby(files).min()
    return Table(table.source, wide.set_axis(numbers).sort_index(), table.header[table.file_column])
