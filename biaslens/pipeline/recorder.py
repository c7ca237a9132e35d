"""Run the models over a pool, or over a sample of it, here or on Ray."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biaslens.core.console import log, progress
from biaslens.core.doubts import Doubts
from biaslens.core.records import Records
from biaslens.core.regions import Regions
from biaslens.core.results import Skipped
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import open_encoder
from biaslens.inputs.intake import Intake
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.scores.classes import ClassMap
from biaslens.models.options import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import open_classifier
from biaslens.pipeline import sampling
from biaslens.pipeline.preflight import Preflight, agreement_of
from biaslens.pipeline.process import Processed, process
from biaslens.pipeline.ray_engine import Models, RayEngine
from biaslens.pipeline.records import records_of, regions_of

_LONG = 600  # seconds
_TIMED_IMAGES = 64


@dataclass(frozen=True)
class ModelLoader:
    """How a worker opens the scan's models again."""

    encoder: tuple[str, str, bool] | None  # its name, its precision, and whether it gives windows
    model: Any  # a SPEC, a callable, or None
    options: ModelOptions
    labels: list[str]
    mapping: ClassMap
    task: Any
    threshold: float | None
    score_type: str | None = None
    scale: Any = None

    def scorer(self, model: Any, name: str) -> Scorer:
        scorer = Scorer(
            model, name, self.labels, self.options.classes, self.mapping, self.task, self.threshold, self.score_type
        )
        scorer.scale = self.scale
        return scorer

    def __call__(self) -> Models:
        model = open_classifier(self.model, self.options) if isinstance(self.model, str) else self.model
        encoder = CachedEncoder(open_encoder(*self.encoder[:2]), windows=self.encoder[2]) if self.encoder else None
        return encoder, None if model is None else self.scorer(model, "model")


@dataclass(frozen=True)
class Recorded:
    records: Records
    pool_rows: np.ndarray  # each record's row in the pool
    skipped: list[Skipped]
    regions: Regions | None


@dataclass(frozen=True)
class Recorder:
    intake: Intake
    models: Models
    preflight: Preflight
    loader: ModelLoader
    ray_engine: RayEngine | None
    seed: int
    doubts: Doubts

    def everything(self, *, advise: bool) -> Recorded:
        """Score and embed every image. `advise` allows a notice that --sample would be sooner."""
        return self._recorded(self._process(self.intake.pool, self.models, advise=advise))

    def sample(self, size: int) -> tuple[Recorded, Recorded]:
        """Score every image, and embed `size` of them. Returns those, and all images without embeddings."""
        pool = self.intake.pool
        encoder, scorer = self.models
        scored = self._process(pool, (None, scorer)) if scorer else Processed(np.arange(len(pool)), {}, [])
        whole = self._recorded(scored)  # given embeddings serve to find the near-duplicates
        whole = replace(whole, records=replace(whole.records, embeddings=whole.records.embeddings[:, :0]))
        drawn = sampling.draw(whole.records, whole.pool_rows, size, self.seed)

        second = replace(self, preflight=replace(self.preflight, decoded=[]), loader=replace(self.loader, model=None))
        embedded = second._process(pool.take(drawn.rows.tolist()), (encoder, None))
        rows = drawn.rows[embedded.rows]
        places = scored.places(rows)
        arrays = {name: array[places] for name, array in scored.arrays.items()} | embedded.arrays
        part = self._recorded(Processed(rows, arrays, scored.skipped + embedded.skipped))

        readable = ~np.isin(whole.records.names, [each.file for each in embedded.skipped])
        kept = np.flatnonzero(readable & np.isin(whole.records.labels, part.records.class_labels))
        whole = replace(whole, records=whole.records.take(kept), pool_rows=whole.pool_rows[kept])
        chances = drawn.chances[np.searchsorted(drawn.rows, part.pool_rows)]
        return replace(part, records=sampling.weighted(part.records, chances, whole.records)), whole

    def _recorded(self, done: Processed) -> Recorded:
        records, pool_rows = records_of(self.intake, done, self.loader.threshold, self.seed)
        return Recorded(records, pool_rows, done.skipped, regions_of(done, pool_rows))

    def _process(self, pool: Pool, models: Models, *, advise: bool = False) -> Processed:
        if not pool.sources:
            return Processed(np.arange(len(pool)), {}, [])
        done = self._on_ray(self.ray_engine, pool, models) if self.ray_engine else self._here(pool, models, advise)
        done.require_an_image(pool)
        if scorer := models[1]:  # the first sample can be too small to show that a few of many classes are misnamed
            doubt = agreement_of(self.intake, scorer, done).doubt
            self.doubts.refuse_unless_trusted(f'The model "{scorer.name}"', [doubt] if doubt else [])
        return done

    def _on_ray(self, engine: RayEngine, pool: Pool, models: Models) -> Processed:
        encoder, scorer = models
        loader = self.loader
        # A model is known by what it gives on the sample, as its weights can change under the same name.
        scores = self.preflight.scores.round(4).tolist() if scorer else []
        identity = encoder and (encoder.fingerprint, encoder.has_windows), scores, loader.threshold, loader.labels
        loader = replace(
            loader,
            encoder=(encoder.name, encoder.precision, encoder.has_windows) if encoder else None,
            scale=scorer and scorer.scale,
        )
        return engine.process(pool, loader, self.preflight.side, repr(identity))

    def _here(self, pool: Pool, models: Models, advise: bool) -> Processed:
        encoder, scorer = models
        before = encoder.embedded if encoder else 0

        def task() -> str:
            is_embedding = encoder and encoder.embedded > before  # and not just reading the cache
            return f"{'Embedding' if is_embedding else 'Scoring' if scorer else 'Reading'} images"

        with progress(task, len(pool)) as advance:
            if encoder and advise:
                advance = _with_advice(advance, encoder, len(pool), len(set(pool.labels)))
            done = process(pool, *models, self.preflight.side, ready=self.preflight.decoded, advance=advance)
        if encoder and len(done.rows):
            fresh = encoder.embedded - before
            log.info("Embedded %d images; %d came from the cache.", fresh, len(done.rows) - fresh)
        return done


def _with_advice(
    advance: Callable[[int], None], encoder: CachedEncoder, total: int, classes: int
) -> Callable[[int], None]:
    """`advance`, which also names --sample before a long wait. The first batch loads the encoder, so is not timed."""
    unused = encoder.embedded
    done = 0
    start: tuple[float, int] | None = None
    judged = False

    def timed(amount: int) -> None:
        nonlocal done, start, judged
        advance(amount)
        done += amount
        if start is None and encoder.embedded > unused:
            start = time.monotonic(), done
        elif start and not judged and done - start[1] >= _TIMED_IMAGES:
            judged = True
            rate = (done - start[1]) / max(time.monotonic() - start[0], 1e-9)
            if (total - done) / rate > _LONG:
                size = max(int(float(f"{min(rate * _LONG / 2, total / 2):.1g}")), min(5 * classes, total // 2))
                log.warning(
                    "Embedding %s images will take about %d minutes. For estimates sooner, stop and add --sample %d; "
                    "what is embedded stays in the cache.",
                    *(f"{total:,}", total / rate / 60, size),
                )

    return timed
