"""A Llama decoder as an ONNX graph, written from the checkpoint's weights."""

from typing import Any

import numpy as np

from biaslens.embeddings.graph import Graph
from biaslens.embeddings.sessions import Weights


class Decoder:
    """Writes the graph. `config` is the text model's part of config.json, and the graph's inputs are:

    - `embeddings`, and the `cosines` and `sines` of their positions: a row for each new token.
    - `mask`: 0 where a new token may attend to an earlier or a new one, and minus infinity elsewhere.
    - `past`: the earlier tokens' keys and values, as (2 * layers, heads, tokens, depth).
    - `wanted`: the new tokens whose logits are returned.
    """

    def __init__(self, graph: Graph, weights: Weights, config: dict[str, Any]) -> None:
        self._graph = graph
        self._weights = weights
        self._layers = config["num_hidden_layers"]
        self._heads = config["num_attention_heads"]
        self._shared = config["num_key_value_heads"]
        self._depth = config["head_dim"]
        self._epsilon = config["rms_norm_eps"]

    def outputs(self) -> list[str]:
        """The logits, and the new tokens' keys and values."""
        op = self._graph.op
        x = "embeddings"
        present = []
        for layer in range(self._layers):
            name = f"model.text_model.layers.{layer}"
            attended, keys_and_values = self._attention(self._normed(x, f"{name}.input_layernorm"), name, layer)
            x = op("Add", x, attended)
            x = op("Add", x, self._perceptron(self._normed(x, f"{name}.post_attention_layernorm"), name))
            present += [op("Unsqueeze", each, [0]) for each in keys_and_values]
        last = self._normed(op("Gather", x, "wanted"), "model.text_model.norm")
        return [self._linear(last, "lm_head"), op("Concat", *present, axis=0)]

    def _normed(self, x: str, name: str) -> str:
        scale = self._weights(f"{name}.weight")
        return self._graph.op("SimplifiedLayerNormalization", x, scale, epsilon=self._epsilon, axis=-1)

    def _linear(self, x: str, *names: str) -> str:
        weight = np.concatenate([self._weights(f"{name}.weight") for name in names])
        return self._graph.linear(names[0], x, weight, np.zeros(len(weight), np.float32))

    def _attention(self, x: str, name: str, layer: int) -> tuple[str, list[str]]:
        op = self._graph.op
        heads, shared, depth = self._heads, self._shared, self._depth
        joined = self._linear(x, *(f"{name}.self_attn.{each}_proj" for each in "qkv"))
        joined = op("Transpose", op("Reshape", joined, [-1, heads + 2 * shared, depth]), perm=[1, 0, 2])
        turned, values = op("Split", joined, [heads + shared, shared], outputs=2, axis=0)
        queries, keys = op("Split", self._rotated(turned), [heads, shared], outputs=2, axis=0)
        all_keys, all_values = (
            op("Unsqueeze", op("Concat", op("Gather", "past", 2 * layer + index), new, axis=1), [1])
            for index, new in enumerate((keys, values))
        )
        queries = op("Reshape", op("Mul", queries, depth**-0.5), [shared, heads // shared, -1, depth])
        logits = op("MatMul", queries, op("Transpose", all_keys, perm=[0, 1, 3, 2]))
        mixed = op("MatMul", op("Softmax", op("Add", logits, "mask"), axis=-1), all_values)
        mixed = op("Reshape", op("Transpose", mixed, perm=[2, 0, 1, 3]), [-1, heads * depth])
        return self._linear(mixed, f"{name}.self_attn.o_proj"), [keys, values]

    def _rotated(self, x: str) -> str:
        """Rotary position embedding."""
        op = self._graph.op
        first, second = op("Split", x, outputs=2, axis=2)
        quarter_turn = op("Concat", op("Neg", second), first, axis=2)
        return op("Add", op("Mul", x, "cosines"), op("Mul", quarter_turn, "sines"))

    def _perceptron(self, x: str, name: str) -> str:
        op = self._graph.op
        gate, up = op("Split", self._linear(x, f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"), outputs=2, axis=1)
        return self._linear(op("Mul", op("QuickGelu", gate, alpha=1.0), up), f"{name}.mlp.down_proj")  # SiLU
