"""What every intervention must do, what the checks drop, and what a verdict may claim."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from false_confirmations import rates, scene_swaps
from PIL import Image, ImageDraw, ImageOps
from staged import WORDS, Encoder, Judge, Model, draw, lit, looks
from test_accounts import Costs, discs, marked, parts, scan
from tiny_pipeline import untrained_pipeline

import biaslens
from biaslens.app.options.commands import ConfirmOptions
from biaslens.causes.account.parts import PartTests
from biaslens.causes.engine import checks
from biaslens.causes.engine.pairs import Pairs
from biaslens.causes.engine.verdicts import Expectation, explains_the_slice, surest
from biaslens.core.types import Figure
from biaslens.edits import subjects
from biaslens.edits.compositing import cut_edge, widened
from biaslens.edits.generator import Edit
from biaslens.edits.sources import SourceImages
from biaslens.reports import accounts

DROP = Expectation(-1, 0.05, -0.6)
NAMED = {"label": "disc", "slice_ids": [], "attributes": ["x"]}


def editing_of(run, stage, **options):
    return run._reopen_for_editing(ConfirmOptions(masks=stage.masks, **options), run._judge_choice(ConfirmOptions()))


@pytest.fixture(scope="module")
def scanned():
    return []


@pytest.fixture
def at_sea(scanned, request):
    """A run of the model that fails at sea, with its stage. Tests that change neither share one scan."""
    if not scanned:
        stage = request.getfixturevalue("stage")
        scanned += [stage.scan("sea"), stage]
    return scanned


def intervention_of(kind, run, stage):
    if kind == "pipeline":
        untrained_pipeline().save_pretrained(stage.folder / "pipeline")
    options = {"generator": f"edit:{stage.folder / 'pipeline'}", "steps": 2} if kind == "pipeline" else {}
    editing = editing_of(run, stage, edits={"flip": ImageOps.flip}, **options)
    if kind in ("background", "subject", "colour"):
        tests = PartTests(run.slices[0], editing)
        assert tests.prepare(kind) is None
        return editing, tests.intervention([kind])
    attribute = editing.attributes.named("sea" if kind == "pipeline" else kind)
    rows = editing.pair_maker.search_rows([attribute], "disc", 4)
    return editing, editing.pair_maker.addition(rows, (Edit(attribute, 1),))


@pytest.mark.parametrize("kind", ["background", "subject", "colour", "dark", "sea", "flip", "pipeline"])
def test_the_contract_of_an_intervention(kind, at_sea, monkeypatch):
    editing, intervention = intervention_of(kind, *at_sea)
    monkeypatch.setattr(Model, "__call__", lambda *_: pytest.fail("pairs and checks must not ask the classifier"))
    originals = [editing.sources.image(row).tobytes() for row in range(40)]
    made, again = intervention.pairs(), intervention.pairs()
    assert intervention.name and len(made) >= 4
    assert len(made.controls) == len(made.edited) == len(made.sources) == len(made)
    assert made.sources.ndim == 2 and made.sources.min() >= 0
    assert made.controls == again.controls and made.edited == again.edited
    assert {each.mode for each in [*made.controls, *made.edited]} == {"RGB"} and made.controls != made.edited
    assert originals == [editing.sources.image(row).tobytes() for row in range(40)]
    checked = editing.estimator._checks(intervention)
    assert len(checked.pairs) + checked.dropped.total() == len(made) + made.failed


@dataclass
class Drawn:
    """Discs in a forest become `label`s at sea, in the first `odd` pairs, and discs at sea in the others."""

    odd: int
    label: str = "disc"
    shows: float = 1.0
    filled: tuple = (0, 0)

    name = "drawn"
    phrase = "by the sea"

    def pairs(self):
        rng = np.random.default_rng(0)
        rows, is_odd = np.arange(0, 40, 2), np.arange(20) < self.odd
        return Pairs(
            rows=rows,
            controls=[draw("disc", False, rng)[0] for _ in rows],
            edited=[draw(self.label if each else "disc", not each or self.shows == 1, rng)[0] for each in is_odd],
            sources=rows[:, None],
            filled=np.outer(is_odd, self.filled),
        )

    def shown(self, pairs, moves):
        return np.where(pairs.rows < 2 * self.odd, self.shows, 1)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"label": "square"}, checks.LOST_CLASS),
        ({"shows": -1}, checks.NO_CHANGE),
        ({"filled": (0, 0.2)}, checks.DAMAGED),
        ({"filled": (0.4, 0.4)}, checks.DAMAGED),
    ],
)
def test_a_pair_that_fails_a_check_does_not_count(at_sea, fault, reason):
    estimator = editing_of(*at_sea).estimator
    few, many = (estimator.effect(Drawn(odd, **fault)).cause(DROP, **NAMED) for odd in (4, 12))
    assert (few.verdict, few.pairs, few.dropped_because) == ("confirmed", 16, {reason: 4})
    assert few.effect == pytest.approx(-0.6, abs=0.03) and f"4 more dropped (4 {reason})" == accounts.dropped(few)
    assert (many.verdict, many.effect) == ("untested", None)
    assert f"8 of 20 pairs passed their checks: 12 {reason}" in many.reason


@pytest.mark.parametrize(("judge", "dropped"), [(None, 2), ("none", 0)])
def test_the_judge_drops_what_the_encoder_passed_narrowly(stage, judge, dropped, monkeypatch):
    plain = Judge.answers
    monkeypatch.setattr(
        Judge, "answers", lambda *given: np.where(["disc" in each for each in given[2]], 5, plain(*given))
    )
    estimator = editing_of(stage.scan("sea", judge=judge), stage).estimator
    assert estimator.effect(Drawn(2, shows=0.01)).checked.dropped.total() == dropped


def test_false_confirmations_are_rarer_than_alpha():
    assert rates(0, 12, 400)[0].mean() <= 0.05
    assert rates(0.25, 12, 400)[1].mean() <= 0.05
    assert scene_swaps(16, 6, 400).mean() <= 0.08
    assert rates(0.8, 12, 100)[1].mean() > 0.5


def test_a_slice_is_not_confirmed_by_a_lucky_wide_estimate():
    wide, narrow = Figure(0.85, (0.05, 1.65), 16), Figure(0.35, (0.3, 0.4), 48)
    assert surest([wide, None, narrow]) == narrow
    assert not explains_the_slice(wide) and not explains_the_slice(narrow)
    assert explains_the_slice(Figure(0.7, (0.4, 1.0), 48))


def test_a_share_has_its_interval_or_is_not_the_headline(stage):
    run = stage.scan("grayscale")
    run.confirm(slices="s1", trials=0, forbid=["background", "subject", "size"])
    sentences = {(0.25, 1.45): "is a cause, of an uncertain share", (0.6, 1.1): "causes 85% (60% to 100%)"}
    for interval, said in sentences.items():
        cause = replace(parts(run)["colour"], share=0.85, share_ci=interval)
        assert f"Colour {said} of the gap" in accounts.cause(run.slices[0], [cause], [cause])


def test_every_weak_slice_is_finished_before_a_strong_one(stage, monkeypatch):
    run = scan(marked(stage), Costs(mark=0.4, sea=0.3))
    weak = [each for each in run.slices if each.direction == "low"][:2]
    strong = replace(weak[0], id="s99", direction="high", gap=0.3, ci=(0.2, 0.4))
    with run._changing():
        run._store(replace(run.audit, slices=[strong, *weak]))
    steps = []
    monkeypatch.setattr(
        "biaslens.causes.confirm.confirmation.log.info", lambda text, *given: steps.append(text % given)
    )
    run.confirm(trials=0, forbid=["background", "subject", "size", "region"])
    order = [each.split()[4].rstrip(".") for each in steps if each.startswith("Exchanging")]
    assert order == [*(each.id for each in weak), "s99"]
    assert steps.index(f"Looking for the attributes of {weak[1].id}.") < next(
        at for at, each in enumerate(steps) if "s99" in each
    )


@pytest.mark.parametrize("reads", ["size", "blue"])
def test_a_small_subject_is_told_from_one_that_looks_different(stage, reads, monkeypatch):
    """The members' discs are both small and blue."""
    monkeypatch.setattr("biaslens.causes.masks.MaskChecks._is_known", lambda *_: False)  # only whole drawings are read
    rng = np.random.default_rng(0)
    for number, path in enumerate(discs(stage)):
        image, _ = draw("disc", False, rng)
        image.paste(image.crop((0, 0, 12, 48)).resize((24, 48), 0), (12, 0))
        reach = 6 if number % 4 == 0 else 10
        ImageDraw.Draw(image).ellipse(
            (24 - reach, 24 - reach, 24 + reach, 24 + reach), "#e0f0ff" if reach == 6 else "#fff0e0"
        )
        image.save(path)

    def seen(image):
        red, _, blue = np.asarray(image, float)[lit(image)].mean(axis=0)
        return {"size": lit(image).mean() < 0.1, "blue": blue > red}

    files = sorted((stage.folder / "drawn").glob("*/*"))
    column = {"kind": ["odd" if path in discs(stage)[::4] else "usual" for path in files]}
    run = biaslens.scan(
        files, labels=[path.parent.name for path in files], model=Costs(seen, **{reads: 0.6}), attribute=column
    )
    run.confirm(slices="s1", trials=0, forbid=["colour", "texture", "region"])
    found = parts(run)
    cause, bystander = (found[part] for part in (("size", "subject") if reads == "size" else ("subject", "size")))
    assert cause.share == pytest.approx(1, abs=0.15) and bystander.verdict == "refuted"
    assert reads != "size" or cause.verdict == "confirmed"  # the drawn world's encoder is blind to blue
    assert found["subject"].held == ["size"] and found["background"].verdict != "confirmed"


@pytest.mark.parametrize(
    ("word", "own", "on_it", "elsewhere", "kinds"),
    [
        ("French horn", 0.2, (0, 0, 0.01), (0, 0, 0.4), ()),
        ("tench", 0.06, (0.3, 0, 0), (0, 0, 0.2), ("animal",)),
        ("fishing", 0.08, (0, 0, 0.01), (0, 0, 0.4), ("person",)),
        ("street", 0.02, (0, 0, 0), (0, 0.3, 0.2), None),
    ],
)
def test_what_the_subject_of_a_class_is(word, own, on_it, elsewhere, kinds, monkeypatch):
    chances = np.array([[own, *on_it], [0, *elsewhere]])
    monkeypatch.setattr(subjects.SubjectFinder, "_detections", lambda *_: (None, chances))
    assert subjects.SubjectFinder().kinds(word, [Image.new("RGB", (8, 8))] * 4) == kinds


def test_a_region_that_the_members_lack_is_told_that_way_round(stage):
    for number, path in enumerate(discs(stage)):
        image = Image.open(path).convert("RGB")
        ImageDraw.Draw(image).rectangle((39, 3, 44, 8), "#ff1010")
        if number % 4:
            image.save(path)
    run = scan(stage, Costs(lambda image: {"bare": not looks(image)["mark"]}, bare=0.6))
    run.confirm(slices="s1", trials=0, forbid=["background", "subject", "size"])
    report = run.report("html")
    assert "(something small that the members lack) causes" in report and "lower than they would with it" in report


def test_a_subject_that_spans_the_frame_has_a_cut_edge():
    standing, spanning = np.zeros((2, 20, 20), bool)
    standing[5:, 5:15] = spanning[:, 5:15] = True
    assert (cut_edge(standing), cut_edge(spanning), cut_edge(spanning.T)) == (0, 0.5, 0.5)


@pytest.mark.parametrize(("cost", "verdict"), [("mark", "confirmed"), ("grayscale", "refuted")])
def test_the_thing_that_a_slice_is_named_for_is_painted_out(stage, monkeypatch, cost, verdict):
    def red(_, row, word):
        pixels = np.asarray(editing.sources.image(row), int)
        return widened((pixels[..., 0] > pixels[..., 1] + 100) & (word == "ball"), 0.04)

    plain = Encoder._vector
    monkeypatch.setenv("BIASLENS_CACHE", str(stage.folder / "cache"))
    monkeypatch.setattr(Encoder, "_vector", lambda self, im: plain(self, im) + looks(im)["mark"] * WORDS["with a ball"])
    monkeypatch.setattr(SourceImages, "hole_for", red)
    run = scan(marked(stage), Costs(**{cost: 0.6}))
    members = [f"disc/{path.name}" for path in discs(stage)[::4]]
    found = replace(run.slices[0], names=["with a ball"], members=members, size=len(members))
    with run._changing():
        run._store(replace(run.audit, slices=[found]))
    editing = editing_of(run, stage)
    [hidden] = [each for each in run.confirm(masks=stage.masks, trials=0) if each.generator == "hiding"]
    assert (hidden.verdict, hidden.undoes, hidden.attributes) == (verdict, True, ["with a ball"])
    assert hidden.share == pytest.approx(float(cost == "mark"), abs=0.1)
    if verdict == "confirmed":
        again = run.confirm(forbid=["region", "background", "subject"], trials=0)
        assert all(each.generator != "hiding" for each in again)
