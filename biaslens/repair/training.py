"""The reference recipe: fine-tune an ImageNet ResNet-18, and keep the epoch with the best worst-group accuracy."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from biaslens.core.console import log, progress
from biaslens.core.devices import on_device
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.files import clear_leftovers, replacing
from biaslens.core.hub import cached_first
from biaslens.core.results import Skipped
from biaslens.core.stats import figure
from biaslens.core.vectors import codes
from biaslens.explain.groups import Evaluation, group_table
from biaslens.inputs.images.decoding import USUAL_SIDE, load_image
from biaslens.inputs.pools.groups import dependent_groups, known_groups
from biaslens.inputs.pools.majority import usual_values
from biaslens.inputs.pools.pool import Pool
from biaslens.inputs.pools.splits import TRAIN, splits_of
from biaslens.models.classifier import TorchClassifier
from biaslens.models.folders import model_files
from biaslens.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from biaslens.pipeline.reading import decode_images

CHECKPOINT = "checkpoint.safetensors"

_RATE = _DECAY = 1e-4
_BATCH = 32
_VALIDATION_SHARE = 0.2
_VALIDATION = ("val", "valid", "validation", "dev", "eval")
_TEST = ("test", "testing")


@dataclass(frozen=True, kw_only=True)
class Training:
    """The result of `train`. `epochs` has each one's validation figures, and `best_epoch`, from 1, was kept."""

    architecture: str
    training_images: int
    epochs: list[Evaluation]
    best_epoch: int
    test: Evaluation | None
    skipped: list[Skipped]


def training_pool(pool: Pool, column: str | None, group: str | None) -> tuple[Pool, np.ndarray, list[Skipped]]:
    """The images that can be read, in the order of their names; the group of each; and those that cannot."""
    if not pool.sources or not all(pool.labels):
        raise BiaslensError(f"{pool.origin} lacks labels. Put each class in a folder, or give a table as --labels.")
    if column:
        known_groups(pool, column)  # a wrong name fails before the images are read
    units = codes(dependent_groups(pool, group)) if group else np.arange(len(pool))
    skipped: list[Skipped] = []
    rows = [each.row for each in decode_images(pool, np.argsort(pool.names).tolist(), skipped, USUAL_SIDE)]
    for each in skipped:
        log.warning("Skipped %s: %s", each.file, each.reason)
    return pool.take(rows), units[rows], skipped


def split_rows(pool: Pool, units: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows to train, validate and test on. Without validation images, a fifth of the training groups serve."""
    splits = splits_of(pool)[0]
    known = np.isin(splits, [TRAIN, *_VALIDATION, *_TEST])
    if any(splits) and not known.all():
        raise BiaslensError(
            f'{pool.origin} has the split {listing(np.unique(splits[~known]))}. Use "train", "val" or "test".'
        )
    train = np.isin(splits, ["", TRAIN])
    validation = np.isin(splits, _VALIDATION)
    if not validation.any():
        rng = np.random.default_rng(seed)
        classes = codes(np.array(pool.labels))
        for each in range(classes.max() + 1):
            own = rng.permutation(np.unique(units[train & (classes == each)]))
            validation |= train & np.isin(units, own[: round(_VALIDATION_SHARE * len(own))])
        train &= ~validation
    if len({pool.labels[row] for row in np.flatnonzero(train)}) < 2 or not validation.any():
        raise BiaslensError(f"{pool.origin} needs training images of two classes or more, and some to validate on.")
    return np.flatnonzero(train), np.flatnonzero(validation), np.flatnonzero(np.isin(splits, _TEST))


class Trainer:
    def __init__(
        self, pool: Pool, column: str | None, units: np.ndarray, *, architecture: str, size: int, seed: int
    ) -> None:
        self._pool = pool
        self._column = column
        self._units = units
        self._seed = seed
        self._architecture = architecture
        self._labels = np.array(pool.labels)
        self._classes = sorted(set(pool.labels))
        self._values = known_groups(pool, column) if column else np.full(len(pool), "all")
        self._train, self._validation, self._test = split_rows(pool, units, seed)
        self._usual: Mapping[str, str] = usual_values(self._labels[self._train], self._values[self._train])
        identity = pool.names, pool.labels, self._values.tolist(), self._train.tolist(), architecture, size, seed
        self._identity = hashlib.sha256(repr(identity).encode()).hexdigest()
        self._model = self._pretrained(size)

    def run(self, out: Path, epochs: int, skipped: list[Skipped], *, resume: bool) -> tuple[Training, dict[str, bytes]]:
        """The result, and the model's files. Each epoch is stored in `out`, for a later call to `resume` from."""
        import torch

        module = self._model.module
        optimiser = torch.optim.Adam(module.parameters(), _RATE, weight_decay=_DECAY)
        clear_leftovers(out, CHECKPOINT)
        history, best = self._resumed(out / CHECKPOINT, optimiser) if resume else ([], {})
        while len(history) < epochs:
            self._epoch(optimiser, len(history) + 1)
            history.append(self._evaluated(self._validation))
            if _best(history) == len(history):
                best = {name: tensor.clone() for name, tensor in module.state_dict().items()}
            self._store(out / CHECKPOINT, optimiser, history, best)
            overall, worst = history[-1].accuracy, history[-1].groups.worst.accuracy
            log.info(
                "Epoch %d of %d: validation accuracy %.0f%% on %d images; worst group %.0f%% on %d.",
                *(len(history), epochs, 100 * overall.value, len(self._validation), 100 * worst.value, worst.count),
            )
        module.load_state_dict(best)
        result = Training(
            architecture=self._architecture,
            training_images=len(self._train),
            epochs=history,
            best_epoch=_best(history),
            test=self._evaluated(self._test) if len(self._test) else None,
            skipped=skipped,
        )
        return result, model_files(self._model, self._images(self._validation[:8]))

    def _pretrained(self, size: int) -> TorchClassifier:
        import timm
        import torch

        torch.manual_seed(self._seed)
        with explained(f'"{self._architecture}" cannot be loaded', "Check the network, and that timm has that name."):
            module = cached_first(lambda: timm.create_model(self._architecture, True, num_classes=len(self._classes)))
        transform = timm.data.create_transform(
            size, interpolation="bicubic", mean=IMAGENET_MEAN, std=IMAGENET_STD, crop_pct=1.0, crop_mode="squash"
        )
        return TorchClassifier(module, transform, self._classes)

    def _images(self, rows: np.ndarray) -> list[Image.Image]:
        return [load_image((self._pool.sources or [])[row], USUAL_SIDE, self._pool.pixel_ranges)[0] for row in rows]

    def _epoch(self, optimiser: Any, number: int) -> None:
        import torch

        order = np.random.default_rng([self._seed, number]).permutation(self._train)
        module = self._model.module.train()
        torch.manual_seed(self._seed + number)
        with progress(f"Epoch {number}", len(order)) as advance:
            # Batch normalisation cannot learn from a last batch of one image.
            for rows in (order[start : start + _BATCH] for start in range(0, len(order) - 1, _BATCH)):
                pixels = on_device(torch.stack([self._model.preprocess(image) for image in self._images(rows)]))
                targets = on_device(np.searchsorted(self._classes, self._labels[rows]))
                optimiser.zero_grad()
                if pixels.device.type != "mps":  # where batch norm's backward pass fails on it
                    pixels = pixels.contiguous(memory_format=torch.channels_last)
                torch.nn.functional.cross_entropy(module(pixels), targets).backward()
                optimiser.step()
                advance(len(rows))

    def _evaluated(self, rows: np.ndarray) -> Evaluation:
        self._model.module.eval()
        batches = np.array_split(rows, -(-len(rows) // _BATCH))
        predicted = np.concatenate([self._model(self._images(batch)).argmax(axis=1) for batch in batches])
        right = np.array(self._classes)[predicted] == self._labels[rows]
        units = self._units[rows]
        groups = group_table(self._labels[rows], self._values[rows], right, units, self._column, self._usual)
        return Evaluation(accuracy=figure(right, units), groups=groups)

    def _store(self, path: Path, optimiser: Any, history: list[Evaluation], best: dict[str, Any]) -> None:
        from safetensors.torch import save

        parts = {"now": self._model.module.state_dict(), "best": best} | optimiser.state_dict()["state"]
        tensors = {f"{part}/{name}": each.contiguous() for part, own in parts.items() for name, each in own.items()}
        with replacing(path) as file:
            file.write(save(tensors, {"identity": self._identity, "history": msgspec.json.encode(history).decode()}))

    def _resumed(self, path: Path, optimiser: Any) -> tuple[list[Evaluation], dict[str, Any]]:
        from safetensors import safe_open

        parts: dict[str, dict[str, Any]] = {}
        with explained(f"{path} cannot be resumed", "Add --overwrite to start afresh."), safe_open(path, "pt") as file:
            if file.metadata()["identity"] != self._identity:
                raise ValueError("it is from another pool or other options")
            for key in file.keys():  # noqa: SIM118 (not a dict)
                # A copy, as the file is replaced after the next epoch, which Windows refuses while it is mapped.
                parts.setdefault(key.split("/")[0], {})[key.split("/")[1]] = file.get_tensor(key).clone()
            history = msgspec.json.decode(file.metadata()["history"], type=list[Evaluation])
            self._model.module.load_state_dict(parts.pop("now"))
            best = parts.pop("best")
            optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(key): own for key, own in parts.items()}})
        log.info("Going on after epoch %d.", len(history))
        return history, best


def _best(history: list[Evaluation]) -> int:
    """The first epoch, counted from 1, with the best worst group and then the best accuracy."""
    merits = [(each.groups.worst.accuracy.value, each.accuracy.value) for each in history]
    return 1 + merits.index(max(merits))
