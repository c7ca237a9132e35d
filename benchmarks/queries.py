"""Text queries on real photos: are the first matches on topic, and does a thing that is absent give a finding?

Where the pool's attributes say what a query asks for, they judge it. Otherwise search/judged.csv does: it was
model-labelled from the contact sheets that --sheets writes. An image that it does not list counts as off topic.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageOps

import biaslens
from biaslens.core.stats import figure
from biaslens.reports.formatting import share
from biaslens.seeing.judges.choice import DEFAULT_JUDGE

FILES = Path(__file__).parent / "search"
FIRST = 20
SIDE = 150


def scanned(pool, folder):
    out = folder / pool.name
    if not out.exists():
        scores = min((pool / "settings").iterdir()) / "scores.csv"
        biaslens.scan(pool / "images", scores=scores, embeddings=pool / "embeddings.npz", judge="none", out=out)
    return biaslens.load(out)


def write_sheet(pool, names, path):
    sheet = Image.new("RGB", (10 * SIDE, 2 * SIDE))
    for place, name in enumerate(names):
        tile = ImageOps.pad(Image.open(pool / "images" / name).convert("RGB"), (SIDE, SIDE))
        ImageDraw.Draw(tile).text((2, 0), str(place + 1), "yellow", font_size=16, stroke_width=2, stroke_fill="black")
        sheet.paste(tile, (place % 10 * SIDE, place // 10 * SIDE))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)


def measure(query, pool, run, judged, sheets, judge):
    found = run.search(query.text, label=query.label or None, judge=judge)
    members = found[0].members if found else []
    first = members[:FIRST]
    if sheets and first:
        write_sheet(pool, first, sheets / f"{pool.name} {query.text}.png")
    result = {"pool": pool.name, "text": query.text, "matches": len(members), "shown": len(first)}
    if not query.truth:
        verdicts = judged[(judged.pool == pool.name) & (judged.text == query.text)]
        right, wrong = (set(" ".join(verdicts[column]).split()) for column in ("on_topic", "off_topic"))
        return result | {"on topic": len(right & set(first)), "unjudged": len(set(first) - right - wrong)}
    images = pd.read_csv(pool / "attributes.csv")
    right = set(images[images.label.eq(query.label) | (not query.label)].query(query.truth).file_name)
    f1 = 2 * len(right & set(members)) / (len(right) + len(members)) if query.complete else np.nan
    return result | {"on topic": len(right & set(first)), "unjudged": 0, "f1": f1}


def summarise(name, results):
    answered = results[results.shown > 0]
    shares = answered["on topic"] / answered.shown
    margin = 2 * shares.sem()
    print(
        f"{name}: {len(answered)} of {len(results)} queries have matches, of which {shares.mean():.2f} ± {margin:.2f} "
        f"of the first {FIRST} are on topic ({results.unjudged.sum()} images are not judged). "
        f"Mean F1 {results.f1.mean():.2f} over the {results.f1.count()} whose images are all known."
    )


def absent(texts, runs, judge):
    answers = {(name, text): run.search(text, judge=judge) for name, run in runs.items() for text in texts}
    matched = {query: found[0].size for query, found in answers.items() if found}
    findings = np.array(
        [any(each.p_value is not None and each.p_value <= 0.05 for each in found) for found in answers.values()]
    )
    print(f"Absent things that give a finding: {share(figure(findings))}. With matches: {matched}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("natural", type=Path)
    parser.add_argument("bench", type=Path)
    parser.add_argument("folder", type=Path, help="where the runs are kept")
    parser.add_argument("--half", choices=["tuning", "held out"], default="held out")
    parser.add_argument("--sheets", type=Path, help="a folder for contact sheets of the first matches")
    parser.add_argument("--judge", default=DEFAULT_JUDGE, help='"none" for the first answers')
    given = parser.parse_args()
    queries, things, judged = (
        pd.read_csv(FILES / f"{name}.csv", keep_default_na=False) for name in ("queries", "absent", "judged")
    )
    queries = queries[queries.half == given.half]
    natural = {name: given.natural / name for name in queries.pool if (given.natural / name).exists()}
    pools = {name: natural.get(name, given.bench / name) for name in queries.pool}
    runs = {name: scanned(pool, given.folder) for name, pool in pools.items()}
    results = pd.DataFrame(
        measure(query, pools[query.pool], runs[query.pool], judged, given.sheets, given.judge)
        for query in queries.itertuples()
    )
    print(results.round(2).to_string(index=False))
    summarise("Natural pools", results[results.pool.isin(natural)])
    if len(pools) > len(natural):
        summarise("Planted pools", results[~results.pool.isin(natural)])
    absent(things[things.half == given.half].text, {name: runs[name] for name in natural}, given.judge)


if __name__ == "__main__":
    main()
