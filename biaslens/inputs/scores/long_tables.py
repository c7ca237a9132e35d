"""A table with a row for each image and class, as one with a row for each image."""

from biaslens.inputs.tables.table import Table, key


def widened(table: Table) -> Table:
    """With a column for each class, or with ranked columns if the images list different classes. Others stay."""
    import pandas as pd

    files = table.texts(table.file_column)
    if len(set(files)) > len(files) / 2:
        return table
    others = [column for column in range(len(table.header)) if column != table.file_column]
    scores = [column for column in others if table.has_fractions(column)]
    classes = [
        column
        for column in others
        if any(word in key(table.header[column]) for word in ("label", "class", "categor", "pred"))
        and column not in scores
        and len(set(zip(files, table.texts(column), strict=True))) == len(files)
    ]
    if len(scores) != 1 or not classes:
        return table
    title = table.header[scores[0]]
    names = max(map(table.texts, classes), key=lambda texts: not texts[0].isdigit())
    rows = pd.DataFrame(
        {"file_name": files, "label": names, "score": table.numbers(scores[0]), "row": table.row_numbers}
    )
    if len(rows) == len(set(files)) * len(set(names)):
        wide = rows.pivot(index="file_name", columns="label", values="score")
        wide = wide.add_prefix("logit_") if "logit" in key(title) else wide
    else:
        rows = rows.sort_values("score", ascending=False, kind="stable")
        wide = rows.assign(rank=rows.groupby("file_name").cumcount()).pivot(
            index="file_name", columns="rank", values=["label", "score"]
        )
        wide.columns = [f"{name}_{rank}" for name, rank in wide.columns]
    return Table(table.source, wide.reset_index().set_axis(rows.groupby("file_name").row.min()), "file_name")
