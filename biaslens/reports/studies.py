"""The results of `train`, `repair` and `rationales`, as paragraphs and tables."""

from typing import TYPE_CHECKING

from biaslens.reports import sections
from biaslens.reports.formatting import Blocks, Rows, count, level, mean, p_value, percent, rate, share, shift

if TYPE_CHECKING:
    from biaslens.explain.rationales.agreement import Agreement, ModelAgreement
    from biaslens.repair.last_layer import Repair
    from biaslens.repair.training import Training


def training(result: "Training") -> Blocks:
    best = result.epochs[result.best_epoch - 1]
    blocks: Blocks = [
        f"{result.architecture} was trained on {count(result.training_images, 'image')}. Epoch {result.best_epoch} of "
        f"{len(result.epochs)} was kept, for its worst group. Validation accuracy: {share(best.accuracy)}.",
        *sections.groups(best.groups),
    ]
    if result.test:
        blocks += [f"Test accuracy: {share(result.test.accuracy)}.", *sections.groups(result.test.groups)]
    return blocks


def repair(result: "Repair") -> Blocks:
    blocks: Blocks = []
    if result.before and result.after:
        before = result.before
        after = result.after
        pairs = zip(before.groups.cells, after.groups.cells, strict=True)
        blocks += [
            f"Worst-group accuracy goes from {share(before.groups.worst.accuracy)} to "
            f"{share(after.groups.worst.accuracy)}, and accuracy from {percent(before.accuracy)} to "
            f"{percent(after.accuracy)}: a change of {shift(result.change)}.",
            [
                ["Class", "Group", "Images", "Accuracy before", "Accuracy after"],
                *(
                    [a.label, a.value, f"{a.accuracy.count:,}", percent(a.accuracy), percent(b.accuracy)]
                    for a, b in pairs
                ),
            ],
            "Each image was scored by a fit that saw neither it nor its group. The groups come from slices that were "
            "chosen for the old model's scores, so check the new one on other images too.",
        ]
    return [*blocks, *result.notes]


def rationales(result: "Agreement") -> Blocks:
    blocks: Blocks = [_gap(each) for each in result.models]
    blocks += [_rows(result, result.models), _method(result)]
    pairs = [[f"{each.first} and {each.second}", mean(each.f1)] for each in result.between]
    return [*blocks, [["Annotator groups", "F1 between their rationales"], *pairs]]


def rationales_on_a_card(result: "Agreement") -> Blocks:
    return [
        f"Whose reasons the model follows. {_gap(result.models[0])}",
        _rows(result, result.models[:1]),
        _method(result),
    ]


def _gap(model: "ModelAgreement") -> str:
    if (gap := model.gap) is None or (kappa := gap.kappa) is None:
        return f"{model.name}: there are too few groups or items to test a gap."
    lead = "agrees more" if gap.p_value <= 0.05 else "does not clearly agree more"
    return (
        f"Allowing for chance, {model.name} {lead} with group {kappa.best} than with {kappa.worst}: a gap in kappa of "
        f"{level(kappa.value, kappa.ci)} on {count(gap.items, 'item')}, p = {p_value(gap.p_value)}. In raw F1, "
        f"{gap.best} is above {gap.worst} by {level(gap.value, gap.ci)}."
    )


def _rows(result: "Agreement", models: "list[ModelAgreement]") -> Rows:
    measures = "Kappa", "F1", "IoU ≥ 0.5"
    titles = [f"{title}, {each.name}" if len(models) > 1 else title for each in models for title in measures]
    rows = [["Group", "Rationales", f"Share of {result.unit} marked", "F1 by chance", *titles]]
    for name, group in result.groups.items():
        cells = [f"{group.rationales:,}", f"{group.share:.3f}", f"{group.chance:.3f}"]
        for each in (model.groups[name] for model in models):
            cells += [mean(each.kappa), level(each.f1, each.ci, 3), rate(each.iou, each.iou_ci)]
        rows.append([name, *cells])
    return rows


def _method(result: "Agreement") -> str:
    return (
        f"For each group, the model's highest-scoring {result.unit} are marked, as large a share as that group marks. "
        "Marking more raises F1 by chance, so the test is of Cohen's kappa, which is 0 for random attributions and 1 "
        "for full agreement. Intervals are 95%."
    )
