"""How long a text query takes on 100,000 images, through the search page's server, once the encoder is loaded."""

import threading
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import numpy as np

from biaslens.app.server import SearchServer
from biaslens.core import store
from biaslens.core.records import Records
from biaslens.core.vectors import unit
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.search.queries import Queries

COUNT = 100_000

if __name__ == "__main__":
    rng, encoder = np.random.default_rng(0), open_encoder(DEFAULT_ENCODER)
    bank, labels = load_bank(encoder), rng.choice(["cat", "dog"], COUNT)
    records = Records(
        names=np.arange(COUNT).astype(str),
        labels=labels,
        confidence=rng.random(COUNT),
        predicted=labels,
        embeddings=unit(
            bank.directions[rng.integers(20, size=COUNT) * 50] + 0.04 * rng.standard_normal((COUNT, 768), "f")
        ),
        bursts=np.arange(COUNT),
    )
    template = store.read(Path(__file__).parents[1] / "tests" / "runs" / "format-1")
    contents = replace(template, audit=replace(template.audit, slices=[], causes=[]), records=records)
    with SearchServer(contents, None, Queries(records, encoder, 0), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        seconds = []
        for caption in bank.captions[::50][:21]:
            started = time.perf_counter()
            build_opener(ProxyHandler({})).open(f"{server.url}api/search?text={quote(caption.text)}").read()
            seconds.append(time.perf_counter() - started)
        server.shutdown()
    times = 1000 * np.array(seconds[1:])  # the first query loads the encoder
    print(f"20 queries on {COUNT:,} images: median {np.median(times):.0f} ms, slowest {times.max():.0f} ms")
