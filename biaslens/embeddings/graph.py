"""Write a transformer as an ONNX graph over one sequence, with its linear layers in 8-bit integers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_CONTRIB = ("DynamicQuantizeMatMul", "FastGelu", "QuickGelu", "Gelu")
_SMOOTHING = 0.6  # the share of a channel's range that moves from the activations into the weights


@dataclass(frozen=True)
class Spread:
    """How each input channel of a linear layer varies over the calibration samples."""

    mean: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray) -> "Spread":
        mean = inputs.mean(axis=0)
        reach = np.sqrt(np.sqrt(np.square(np.square(inputs - mean)).mean(axis=0)))
        return cls(mean, np.maximum(reach, np.median(reach) / 3))


class Graph:
    """A graph being written. Without `spreads` it stays in float32, and `watched` names the inputs to calibrate."""

    def __init__(self, spreads: Mapping[str, Spread] | None) -> None:
        self.watched: dict[str, str] = {}
        self._spreads = spreads
        # The weights are put straight into the model, as a copy of them can take gigabytes.
        versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        self._model = helper.make_model(helper.make_graph([], "tower", [], []), opset_imports=versions, ir_version=8)
        self._nodes = self._model.graph.node
        self._constants = self._model.graph.initializer

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and give the name of its output, or a list of them. Inputs are names or constants."""
        names = [f"t{len(self._nodes)}_{index}" for index in range(outputs)]
        domain = "com.microsoft" if kind in _CONTRIB else None
        self._nodes.append(helper.make_node(kind, list(map(self._named, inputs)), names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def linear(self, name: str, x: str, weight: np.ndarray, bias: np.ndarray, norm: Any = None) -> str:
        """Add a linear layer. `weight` is (outputs, inputs), and `norm` a preceding layer norm's scale, shift, epsilon.

        A few channels and a few tokens are far larger than the rest, and would use up the 8 bits. So channels are
        centred and evened out (SmoothQuant, arXiv 2211.10438), and without a norm each token gets its own scale.
        """
        if self._spreads is None:
            x = self.op("LayerNormalization", x, *norm[:2], epsilon=norm[2]) if norm else x
            self.watched[name] = x
            return self.op("Gemm", x, weight, bias, transB=1)
        spread = self._spreads[name]
        even = spread.reach**_SMOOTHING / np.maximum(np.sqrt(np.square(weight).mean(axis=0)), 1e-6) ** (1 - _SMOOTHING)
        step = np.maximum(np.abs(weight * even).max(axis=1), 1e-12) / 127
        packed = np.rint((weight * even).T / step).astype(np.int8), step, np.zeros(len(step), np.int8)
        if norm:
            x = self.op("LayerNormalization", x, norm[0] / even, (norm[1] - spread.mean) / even, epsilon=norm[2])
            return self.op("DynamicQuantizeMatMul", x, *packed, bias + weight @ spread.mean)
        x = self.op("Mul", x, 1 / even)
        highest, lowest = (self.op(kind, x, axes=[1]) for kind in ("ReduceMax", "ReduceMin"))
        size = self.op("Max", highest, self.op("Neg", lowest), np.float32(1e-12))
        product = self.op("DynamicQuantizeMatMul", self.op("Mul", x, self.op("Reciprocal", size)), *packed)
        rounding = (weight - packed[0].T * step[:, None] / even) @ spread.mean
        return self.op("Add", self.op("Mul", product, size), bias + rounding)

    def serialised(self, sources: Mapping[str, np.dtype], outputs: list[str]) -> bytes:
        def declared(name: str, dtype: int) -> Any:
            return helper.make_tensor_value_info(name, dtype, None)

        inputs = [declared(name, helper.np_dtype_to_tensor_dtype(kind)) for name, kind in sources.items()]
        results = [declared(name, TensorProto.FLOAT) for name in outputs]
        self._model.graph.input.extend(inputs)
        self._model.graph.output.extend(results)
        return self._model.SerializeToString()

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array).reshape(array.shape)))
        self._constants[-1].name = f"c{len(self._constants)}"
        return self._constants[-1].name
