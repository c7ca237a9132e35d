"""SigLIP's two towers and CLIP's image tower as ONNX graphs, written from the checkpoint's weights."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from biaslens.embeddings.graph import Graph
from biaslens.embeddings.sessions import SOURCE
from biaslens.embeddings.windows import window_masks

ACTIVATIONS = {"gelu_pytorch_tanh": "FastGelu", "quick_gelu": "QuickGelu", "gelu": "Gelu"}  # ONNX Runtime's names

# The share of an image's tokens that is merged away in each layer of twelve. Faint cues live in the early ones.
MERGES = (0, 0, 0, 0, 0.1, 0.2, 0.3, 0.3, 0.2, 0, 0, 0)
_FEWEST_MERGED = 196  # tokens. With larger patches, each already covers much


class Tower:
    """Writes a SigLIP tower. `weights` gives a tensor by its name in the tower; `config` is its part of config.json."""

    _ACTIVATION = "gelu_pytorch_tanh"
    _EPSILON = 1e-6
    _APART = 0  # the first tokens, which are never merged

    def __init__(self, graph: Graph, weights: Callable[[str], np.ndarray], config: dict[str, Any]) -> None:
        self._graph = graph
        self._weights = weights
        # config.json leaves out what equals the base model's values.
        self._layers = config.get("num_hidden_layers", 12)
        self._heads = config.get("num_attention_heads", 12)
        self._epsilon = config.get("layer_norm_eps", self._EPSILON)
        self._activation = config.get("hidden_act", self._ACTIVATION)
        self._positions = weights("embeddings.position_embedding.weight")
        self._count, self._width = self._positions.shape

    def image(self, merges: Sequence[float]) -> str:
        """The image's vector, and then one for each of its windows."""
        return self._pooled(self.patches(merges), window_masks(len(self._positions)))

    def patches(self, merges: Sequence[float]) -> str:
        """The last token of each patch, from a row of normalised pixels for each, channels first."""
        kernel, bias = self._pair("embeddings.patch_embedding")
        x = self._graph.op("Gemm", SOURCE, kernel.reshape(self._width, -1), self._positions + bias, transB=1)
        x, owners = self._encoded(x, merges)
        return self._graph.op("Gather", self._normed(x, "post_layernorm"), owners)

    def _encoded(self, x: str, merges: Sequence[float]) -> tuple[str, Any]:
        """The tokens after the last layer, and which of them each patch was merged into."""
        merges = merges if self._count >= _FEWEST_MERGED else [0]
        sizes: Any = None
        owners: Any = np.arange(self._count)
        for layer in range(self._layers):
            x, keys = self._attention(x, f"encoder.layers.{layer}", sizes)
            share = merges[layer * len(merges) // self._layers] * min(len(merges) / self._layers, 1)
            if gone := round(share * self._count):
                x, sizes, moves = self._merged(x, keys, sizes, gone)
                owners = self._graph.op("Gather", moves, owners)
            x = self._perceptron(x, f"encoder.layers.{layer}")
        return x, owners

    def text(self) -> str:
        """A text's vector, from its token ids padded to the full length."""
        op = self._graph.op
        table = self._weights("embeddings.token_embedding.weight").astype(np.float16)
        x = op("Add", op("Cast", op("Gather", table, SOURCE), to=1), self._positions)
        for layer in range(self._layers):
            x = self._perceptron(self._attention(x, f"encoder.layers.{layer}", None)[0], f"encoder.layers.{layer}")
        return op("Gemm", self._normed(op("Gather", x, [-1]), "final_layer_norm"), *self._pair("head"), transB=1)

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights(f"{name}.weight"), self._weights(f"{name}.bias")

    def _normed(self, x: str, name: str) -> str:
        return self._graph.op("LayerNormalization", x, *self._pair(name), epsilon=self._epsilon)

    def _attention(self, x: str, layer: str, sizes: str | None) -> tuple[str, str]:
        """The tokens after attention, and their keys. A merged token draws as much attention as its parts would."""
        graph = self._graph
        op = self._graph.op
        depth = self._width // self._heads
        parts = [self._pair(f"{layer}.self_attn.{name}_proj") for name in "qkv"]
        parts[0] = parts[0][0] / depth**0.5, parts[0][1] / depth**0.5
        weight, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        joined = graph.linear(f"{layer}.qkv", x, weight, bias, (*self._pair(f"{layer}.layer_norm1"), self._epsilon))
        heads = op("Transpose", op("Reshape", joined, [-1, 3 * self._heads, depth]), perm=[1, 0, 2])
        queries, keys, values = op("Split", heads, outputs=3, axis=0)
        logits = op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1]))
        mixed = op("MatMul", self._shares(logits, sizes), values)
        mixed = op("Reshape", op("Transpose", mixed, perm=[1, 0, 2]), [-1, self._width])
        return op("Add", x, graph.linear(f"{layer}.out", mixed, *self._pair(f"{layer}.self_attn.out_proj"))), keys

    def _shares(self, logits: str, sizes: str | None) -> str:
        op = self._graph.op
        return op("Softmax", op("Add", logits, op("Log", op("Reshape", sizes, [-1]))) if sizes else logits, axis=-1)

    def _perceptron(self, x: str, layer: str) -> str:
        graph = self._graph
        norm = (*self._pair(f"{layer}.layer_norm2"), self._epsilon)
        hidden = graph.linear(f"{layer}.fc1", x, *self._pair(f"{layer}.mlp.fc1"), norm)
        hidden = graph.op(ACTIVATIONS[self._activation], hidden)
        return graph.op("Add", x, graph.linear(f"{layer}.fc2", hidden, *self._pair(f"{layer}.mlp.fc2")))

    def _merged(self, x: str, keys: str, sizes: Any, gone: int) -> tuple[str, str, str]:
        """Token merging (Bolya et al., arXiv 2210.09461): the even tokens most like an odd one join it.

        Sky and sand go first. A small mark is like nothing else, and so keeps its tokens.
        Returns the tokens, how many patches each holds, and the new position of each earlier token.
        """
        op = self._graph.op
        count = self._count
        even = np.arange(self._APART, count, 2)
        odd = np.arange(self._APART + 1, count, 2)
        self._count -= gone
        sizes = sizes or np.ones((count, 1), np.float32)
        metric = op("LpNormalization", op("ReduceMean", keys, axes=[0], keepdims=0))
        likeness = op("Gemm", op("Gather", metric, even), op("Gather", metric, odd), transB=1)
        _, order = op("TopK", op("ReduceMax", likeness, axes=[1], keepdims=0), [len(even)], outputs=2)
        leaving, staying = op("Split", order, [gone, len(even) - gone], outputs=2)
        targets = op("Gather", op("ArgMax", likeness, axis=1), leaving)

        def summed(values: Any) -> str:
            evens = op("Gather", values, even)
            odds = op("ScatterND", op("Gather", values, odd), targets, op("Gather", evens, leaving), reduction="add")
            apart = [op("Gather", values, np.arange(self._APART))] if self._APART else []
            return op("Concat", *apart, op("Gather", evens, staying), odds, axis=0)

        first_odd = self._count - len(odd)
        moves = np.arange(count)
        moves[odd] = first_odd + np.arange(len(odd))
        joined = op("Add", op("Reshape", targets, [-1]), first_odd)
        places = op("Concat", joined, np.arange(self._APART, first_odd), axis=0)
        total = summed(sizes)
        merged = op("Div", summed(op("Mul", x, sizes)), total)
        return merged, total, op("ScatterElements", moves, op("Gather", even, order), places)

    def _pooled(self, x: str, masks: np.ndarray) -> str:
        """The attention head, over the patches of each mask. Its query is fixed, so no token needs a key or a value."""
        op = self._graph.op
        shape = (3, self._heads, self._width // self._heads)
        query, key, value = self._weights("head.attention.in_proj_weight").reshape(*shape, -1)
        biases = self._weights("head.attention.in_proj_bias").reshape(shape)
        probe = (query @ self._weights("head.probe").ravel() + biases[0]) / shape[2] ** 0.5
        logits = op("Unsqueeze", op("Gemm", np.einsum("hd,hdw->hw", probe, key), x, transB=1), [1])
        shares = op("Softmax", op("Add", logits, np.where(masks, 0, -np.inf)), axis=-1)
        mixed = op("Transpose", op("MatMul", op("MatMul", shares, x), value.transpose(0, 2, 1)), perm=[1, 0, 2])
        mixed = op("Add", op("Reshape", mixed, [len(masks), -1]), biases[2].ravel())
        x = op("Gemm", mixed, *self._pair("head.attention.out_proj"), transB=1)
        hidden = op("FastGelu", op("Gemm", self._normed(x, "head.layernorm"), *self._pair("head.mlp.fc1"), transB=1))
        return op("Add", x, op("Gemm", hidden, *self._pair("head.mlp.fc2"), transB=1))


class ClipTower(Tower):
    """CLIP's image tower, which projects its class token. `weights` also gives "visual_projection.weight"."""

    _ACTIVATION = "quick_gelu"
    _EPSILON = 1e-5
    _APART = 1

    def image(self, merges: Sequence[float]) -> str:
        op = self._graph.op
        kernel = self._weights("embeddings.patch_embedding.weight").reshape(self._width, -1)
        patches = op("Gemm", SOURCE, kernel, self._positions[1:], transB=1)
        x = op("Concat", self._weights("embeddings.class_embedding") + self._positions[:1], patches, axis=0)
        x, _ = self._encoded(self._normed(x, "pre_layrnorm"), merges)  # sic
        first = self._normed(op("Gather", x, [0]), "post_layernorm")
        return op("Gemm", first, self._weights("visual_projection.weight"), transB=1)
