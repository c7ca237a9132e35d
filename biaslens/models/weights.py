"""Fit a checkpoint's tensors to an architecture. Every weight of the network is loaded, or the file is refused."""

import re
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biaslens.core.doubts import Doubt
from biaslens.core.errors import BiaslensError, listing
from biaslens.models.checkpoints import Checkpoint
from biaslens.models.metadata import SECTIONS

AUXILIARY = ("AuxLogits.", "aux1.", "aux2.")  # heads that only training uses
# What trainers save beside a network, by any word of its key.
_TRAINING_STATE = re.compile(
    r"(?<![a-z])(opt|optim\w*|\w*sched\w*|lr|scaler|amp|rng|random|callbacks|loops|epochs?|steps?|iter\w*|history|"
    r"ema|swa|metrics?|acc|accuracy|auc|auroc|f1|prec|precision|recall|top[15]|"
    r"best|val|score|class_weights?|pos_weight)(?![a-z])",
    re.IGNORECASE,
)
_LOSS = re.compile(r"loss|criteri|optim", re.IGNORECASE)
_PARAMETER = re.compile(r"(\.weight|bias|temperature)$", re.IGNORECASE)
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")


@dataclass(frozen=True)
class Fitted:
    module: Any
    outputs: int
    grey: bool
    auxiliary: bool  # whether the checkpoint had such heads
    notes: list[str]
    doubts: list[Doubt]


def fit(build: Callable[[int], Any], checkpoint: Checkpoint, *, takes_first: bool = False) -> Fitted:
    """The network with the checkpoint's weights. `build` makes it for a number of classes."""
    one, two = ({key: tensor.shape for key, tensor in build(count).state_dict().items()} for count in (1, 2))
    # The last layer is the one whose shape follows the number of classes.
    head = [key for key in one if one[key] != two[key]]
    prefixes = _prefixes(checkpoint.tensors, one)
    prefix = prefixes[0] if takes_first and checkpoint.key is None else _chosen(prefixes, checkpoint, one)
    others = [each for each in prefixes if each != prefix]
    notes = [f'The checkpoint holds several networks. The one under "{prefix[:-1]}" was used.'] if others else []
    found = {key.removeprefix(prefix): tensor for key, tensor in checkpoint.tensors.items() if key.startswith(prefix)}
    state = {key: tensor for key, tensor in found.items() if key in one or not key.startswith(AUXILIARY)}
    if moved := _moved_head(head, one, state):
        state = {moved.get(key, key): tensor for key, tensor in state.items()}
        notes.append("The last layer was in a head of its own, whose other layers were taken to be dropout.")
    outputs = len(state[head[-1]]) if head[-1] in state else 2
    module = build(outputs)
    grey = _narrow_to_grey(module, state)
    problem, extra = _load(module, state)
    if problem:
        raise BiaslensError(
            f"{checkpoint.path} does not fit that architecture: {problem}. Check ARCH and --size against the code that "
            "trained it: one name can be different networks as timm:ARCH and as torchvision:ARCH. If that code changed "
            "the network, export it to ONNX, or give it as --model file.py:name."
        )
    copies = tuple(filter(None, others))
    left = [*(prefix + key for key in extra), *(key for key in checkpoint.tensors if not key.startswith(prefix))]
    unused = [key for key in left if not key.startswith(copies) and _is_weight(key, checkpoint)]
    if isinstance(temperature := checkpoint.entries.get("temperature"), int | float) and temperature != 1:
        unused.append("temperature")
    return Fitted(module, outputs, grey, any(key.startswith(AUXILIARY) for key in found), notes, unused_weights(unused))


def unused_weights(keys: Collection[str]) -> list[Doubt]:
    problem = (
        f"The checkpoint also has {listing(keys, 3)}, which the architecture does not use, so these scores may be "
        "another model's."
    )
    remedy = (
        "Check the architecture against the code that trained it. If that code changed the network or wrapped it, "
        "export the whole to ONNX, or give it as --model file.py:name."
    )
    return [Doubt(problem, remedy)] if keys else []


def _is_weight(key: str, checkpoint: Checkpoint) -> bool:
    """Whether a tensor may be a weight: it has real numbers, and neither serves training nor is read as metadata."""
    is_metadata = key.partition(".")[0] in SECTIONS or (
        key in ("mean", "std", "image_mean", "image_std") and checkpoint.tensors[key].numel() <= 3
    )
    serves_training = not _PARAMETER.search(key) and (is_metadata or _TRAINING_STATE.search(key))
    return checkpoint.tensors[key].is_floating_point() and not serves_training and not _LOSS.search(key)


def _prefixes(keys: Collection[str], wanted: Collection[str]) -> list[str]:
    """What wrappers and dictionaries put before the network's own keys. Of several, the usual one comes first."""
    first = next(iter(wanted))
    prefixes = [key.removesuffix(first) for key in keys if f".{key}".endswith(f".{first}")]
    counts = {prefix: sum(prefix + key in keys for key in wanted) for prefix in prefixes}

    def rank(prefix: str) -> int:
        outer = prefix.partition(".")[0]
        return _USUAL_KEYS.index(outer) if outer in _USUAL_KEYS else len(_USUAL_KEYS) + ("ema" in outer)

    return sorted((prefix for prefix in counts if counts[prefix] == max(counts.values())), key=rank) or [""]


def _chosen(prefixes: list[str], checkpoint: Checkpoint, wanted: Collection[str]) -> str:
    """The prefix of the network that the user named, or of the one that the checkpoint's own trainer would load."""
    tensors, key = checkpoint.tensors, checkpoint.key
    names = listing(each.removesuffix(".") for each in prefixes)
    if key is not None:
        exact = [each for each in prefixes if each == f"{key}.".lstrip(".")]
        named = exact or [each for each in prefixes if each.startswith(f"{key}.")]
        if len(named) == 1:
            return named[0]
        raise BiaslensError(
            f'{checkpoint.path} has no one network under "{key}". After the colon, give one of {names}.'
        )
    first = prefixes[0]
    shared = [name for name in wanted if all(each + name in tensors for each in prefixes)]
    if all(tensors[first + name].equal(tensors[each + name]) for each in prefixes[1:] for name in shared):
        return first
    outer = {each.partition(".")[0]: each for each in prefixes}
    if outer.keys() == {"state_dict", "state_dict_ema"}:  # timm picks its best epoch by the average, and loads that
        return outer["state_dict_ema"]
    if outer.keys() == {"state_dict", "ema_state_dict"} and "message_hub" in checkpoint.entries:  # MMEngine swaps them
        return outer["state_dict"]
    raise BiaslensError(
        f"{checkpoint.path} holds different networks under {names}, and does not say which is the one to use. "
        f'Name it after a colon in --weights, as in "{Path(checkpoint.path).name}:{first.removesuffix(".")}". '
        "Give an ensemble as --model file.py:name."
    )


def _moved_head(head: list[str], wanted: Collection[str], state: Collection[str]) -> dict[str, str]:
    """The network's key for each of the checkpoint's, if all that differs is the last layer's place: fc.1 for fc."""
    extra = sorted(key for key in state if key not in wanted)
    ends, head_ends = ([(key.split(".")[0], key.split(".")[-1]) for key in keys] for keys in (extra, sorted(head)))
    same = ends == head_ends and not any(key in state for key in head)
    return dict(zip(extra, sorted(head), strict=True)) if same else {}


def _narrow_to_grey(module: Any, state: dict[str, Any]) -> bool:
    """Give the first convolution one input channel, if the checkpoint's has. Returns whether it did."""
    import torch

    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.Conv2d) and layer.in_channels == 3:
            if state.get(f"{name}.weight", layer.weight).shape[1:2] != (1,):
                break
            layer.in_channels = 1
            layer.weight = torch.nn.Parameter(layer.weight.detach()[:, :1].clone())
            return True
    return False


def _load(module: Any, state: dict[str, Any]) -> tuple[str, list[str]]:
    """Load the weights. Returns what does not fit, if anything, and the keys that were not used."""
    own = module.state_dict()
    if resized := [key for key in own if key in state and state[key].shape != own[key].shape]:
        return f"it has another shape for {listing(resized, 2)}", []
    versioned: Any = OrderedDict(state)
    versioned._metadata = {"": own._metadata[""]}  # MNASNet refuses weights that have no version
    missing, extra = module.load_state_dict(versioned, strict=False)
    also = f"; it also has {listing(extra, 2)}" if extra else ""
    return f"it lacks {listing(missing, 2)}{also}" if missing else "", extra
