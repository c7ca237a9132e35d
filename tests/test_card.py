import re
from dataclasses import replace
from functools import cache

import pytest
from huggingface_hub import ModelCard
from pools import write_pool

import biaslens
from biaslens.reports.card import pictured_slices, updated_card

FRONT = "---\nlanguage: no  # Norwegian\nversion: 1.10\n---\n"
RESULT = (
    "task: {type: image-classification}\n    dataset: {type: pets, name: Pets}\n    metrics: [{type: f1, value: 0.9}]"
)
CARDS = {
    "empty": "",
    "no heading": FRONT + "# Model\ntext without a line end",
    "heading": FRONT + "# Model\n\n## Bias, Risks, and Limitations\n\nOurs.\n\n### Recommendations\n\nTheirs.\n",
    "windows": "\ufeff" + (FRONT + "## Bias, risks and limitations\n## Training\n").replace("\n", "\r\n"),
    "fenced": "```\n## Bias, Risks, and Limitations\n<!-- biaslens:start -->\n```\n",
    "block index": f"---\nmodel-index:\n- name: mine  # kept\n  results:\n  - {RESULT}\nlicense: mit\n---\nText\n",
    "flow index": "---\nmodel-index:\n  - name: mine\n    results: []\n---\n",
}


@cache
def scan_once(folder):
    pool = write_pool(folder)
    return biaslens.scan(pool.images, **pool.given, out=folder / "run")


@pytest.fixture
def run(tmp_path_factory):
    """A fixture of the module's scope would scan before the staged encoder is in place."""
    return scan_once(tmp_path_factory.getbasetemp() / "card")


def only_additions(before, after):
    remaining = iter(after)
    return all(byte in remaining for byte in before)


@pytest.mark.parametrize("metadata", [False, True])
@pytest.mark.parametrize("kind", CARDS)
def test_the_card_keeps_every_byte_and_a_second_run_changes_nothing(kind, metadata, run, tmp_path):
    path = tmp_path / "README.md"
    before = CARDS[kind].encode()
    if before:
        path.write_bytes(before)
    run.card(path, metadata=metadata)
    after = path.read_bytes()
    run.card(path, metadata=metadata)
    assert path.read_bytes() == after
    assert only_additions(before, re.sub(rb"<!-- biaslens:start -->\r?\n\*\*.*:end -->", b"", after, flags=re.DOTALL))
    assert after.lower().count(b"## bias, risks") == 1 + (kind == "fenced")
    assert b"\n" not in after.replace(b"\r\n", b"") or kind != "windows"
    if metadata:
        results = ModelCard(after.decode("utf-8-sig")).data.eval_results
        values = {result.metric_type: result.metric_value for result in results}
        assert values["confidence_gap"] == pytest.approx(run.slices[0].gap, abs=1e-4)
        assert ("f1" in values) == (kind == "block index")
        assert b"\n]" not in after, "the rest of a flow sequence must stay indented"


def test_the_block_goes_under_the_heading_and_is_replaced_in_place(run, tmp_path):
    card = ModelCard(CARDS["heading"].replace("Ours.", "<!-- biaslens:start -->\nstale\n<!-- biaslens:end -->\nOurs."))
    run.card(card)
    assert "stale" not in card.text
    assert card.text.index("## Bias") < card.text.index(run.slices[0].names[0]) < card.text.index("Ours.")


@pytest.mark.parametrize("naming", [{"category": "demographic"}, {"named_by": "captioner"}])
def test_a_name_that_awaits_review_is_neither_printed_nor_pictured(naming, run):
    audit = replace(run.audit, slices=[replace(run.slices[0], names=["an old person"], **naming)])
    card = updated_card("", audit, metadata=True, source="The card")
    assert "old person" not in card and "name awaits review" in card
    assert (pictured_slices(audit), len(pictured_slices(run.audit))) == ([], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- biaslens:start -->\nmine\n", "unbalanced"),
        ("<!-- biaslens:end -->\n<!-- biaslens:start -->\n", "unbalanced"),
        ("```\nnever closed\n", "inside a code fence"),
        ("---\nkey: [\n---\n", "cannot take the results"),
    ],
)
def test_a_card_that_cannot_be_updated_is_left_alone(text, message, run, cli, tmp_path):
    (tmp_path / "README.md").write_text(text)
    status, _, err = cli("card", run.path, "--into", tmp_path / "README.md", "--metadata")
    assert (status, (tmp_path / "README.md").read_text()) == (2, text)
    assert message in err
