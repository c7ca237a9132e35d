"""The arguments of `scan`, checked against each other."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biaslens.core import store
from biaslens.core.arguments import FILE_OPTIONS, StrPath
from biaslens.core.errors import BiaslensError, listing
from biaslens.core.files import real
from biaslens.core.outputs import paths_among
from biaslens.core.types import Task
from biaslens.embeddings.own import OwnEncoder
from biaslens.inputs.scores.scale import SCORE_TYPES
from biaslens.inputs.tables.titles import key
from biaslens.models.endpoint import Endpoint
from biaslens.pipeline.ray_engine import RayEngine

_PRIVATE_GROUP = 10
_LEAST_SAMPLE = 20
_NOT_RECORDED = ("out", "overwrite", "model", "ray_address", "llm")
_LLM_TOKENS = 200_000
_LLM_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """See `biaslens.scan`. Making one raises BiaslensError for what is wrong whatever the files hold."""

    pool: Any
    scores: Any
    model: Any
    out: StrPath | None
    labels: Any
    embeddings: Any
    encoder: Any
    group: str | Sequence[Any] | None
    attribute: str | Sequence[str] | Mapping[str, Sequence[Any]]
    captions: StrPath | None
    classes: Sequence[str] | StrPath | None
    class_map: Mapping[str, Any] | StrPath | None
    weights: StrPath | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    pixel_range: int | None
    size: int | None
    resize: int | None
    crop: int | None
    transform: Any
    file_column: str | None
    label_column: str | None
    split: str | None
    score_type: str | None
    top_k: bool
    multi_label: bool
    no_labels: bool
    threshold: float | None
    trust_scores: bool
    private: bool
    min_group: int | None
    sample: int | None
    precision: str
    engine: str
    ray_address: str | None
    workers: int | None
    alpha: float
    seed: int
    judge: StrPath | None
    llm: str | None
    llm_model: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.scores is None and self.model is None:
            raise BiaslensError(
                "There is nothing to audit. Give the classifier as --model SPEC, or its outputs as --scores FILE."
            )
        if self.scores is not None and self.model is not None:
            raise BiaslensError("Both --scores and --model were given. Give one of them.")
        if not 0.005 <= self.alpha <= 0.5:
            raise BiaslensError(f"--alpha is {self.alpha}. Give a false-alarm rate from 0.005 to 0.5.")
        if self.seed < 0:
            raise BiaslensError(f"--seed is {self.seed}. Give a whole number from 0 up.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise BiaslensError(f"--threshold is {self.threshold}. Give a probability from 0 to 1.")
        if self.no_labels and (self.multi_label or self.threshold is not None):
            raise BiaslensError("--multi-label and --threshold need labels. Leave them out, or leave out --no-labels.")
        if self.score_type not in (None, *SCORE_TYPES):
            raise BiaslensError(f'--score-type is "{self.score_type}". Use one of {listing(SCORE_TYPES)}.')
        if self.top_k and (self.scores is None or self.multi_label):
            raise BiaslensError("--top-k describes a table of --scores with one label an image. Leave it out.")
        if self.sample is not None and self.sample < _LEAST_SAMPLE:
            raise BiaslensError(f"--sample is {self.sample}. Give the most images to embed, from {_LEAST_SAMPLE} up.")
        if self.sample is not None and self.private:
            raise BiaslensError("A sample's estimates can give small groups away. Leave out --sample or --private.")
        if self.min_group is not None and (self.min_group < 1 or not self.private):
            raise BiaslensError("--min-group takes a size of 1 or more, and goes with --private.")
        columns = [self.attribute] if isinstance(self.attribute, str) else self.attribute
        if self.private and isinstance(self.group, str) and key(self.group) in map(key, columns):
            raise BiaslensError(f'A private run shows no group ids, so "{self.group}" cannot also be an --attribute.')
        uses_ray_options = self.ray_address or self.workers is not None
        if self.engine not in ("local", "ray") or (self.engine == "local" and uses_ray_options):
            raise BiaslensError('--engine is "local" or "ray", and --ray-address and --workers go with "ray".')
        if not isinstance(self.encoder, str | None):
            OwnEncoder(self.encoder)
            if self.engine == "ray":
                raise BiaslensError("Ray's workers open the encoder by its name. Give a name, or use the local engine.")
        if self.llm_model and not self.llm:
            raise BiaslensError("--llm-model goes with --llm. Give the endpoint too.")
        if self.out is not None:
            store.check_free(Path(self.out), self.overwrite)
            own = [real(Path(self.out, name)) for name in (store.AUDIT, store.REPORT)]
            if taken := [path for path in self.files if real(path) in own]:
                raise BiaslensError(f"{taken[0]} is an input, and the run would replace it. Choose another --out.")

    @property
    def files(self) -> list[str]:
        """The absolute paths of the inputs that are on disk."""
        return paths_among(getattr(self, name) for name in ("pool", "model", "encoder", "judge", *FILE_OPTIONS))

    @property
    def spec(self) -> str | None:
        """The model, if it was given by name or path."""
        return os.fspath(self.model) if isinstance(self.model, str | os.PathLike) else None

    @property
    def declared_task(self) -> Task | None:
        if self.multi_label:
            return "multi-label"
        return "unlabelled" if self.no_labels else None

    @property
    def least_group(self) -> int | None:
        """The smallest group that may be shown. None unless the run is private."""
        return (self.min_group or _PRIVATE_GROUP) if self.private else None

    @property
    def ray_engine(self) -> RayEngine | None:
        return RayEngine(self.ray_address, self.workers) if self.engine == "ray" else None

    def endpoint(self) -> Endpoint | None:
        if self.llm is None:
            return None
        afterwards = "The scan goes on without it."
        return Endpoint(
            self.llm,
            self.llm_model,
            tokens=_LLM_TOKENS,
            timeout=_LLM_SECONDS,
            private=self.private,
            afterwards=afterwards,
        )

    def recorded(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The options that differ from their defaults and can be written down. A path is cut to its last part."""
        found = {}
        for name, default in defaults.items():
            value = getattr(self, name)
            if name not in _NOT_RECORDED and value is not default:
                written = _written(name, value)
                if written not in (None, [], default):
                    found[name] = written
        return found


def _written(name: str, value: Any) -> Any:
    if name == "judge" and Path(value).is_dir():
        return Path(value).name
    if name in FILE_OPTIONS:
        return Path(value).name if isinstance(value, str | os.PathLike) else None
    if name in ("attribute", "mean", "std") and not isinstance(value, str):
        return list(map(str, value))
    return value if isinstance(value, str | int | float) else None
