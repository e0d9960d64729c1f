"""Runs a BERT-like encoder on the CPU in int8, with ONNX Runtime.

The graph is built straight from the weights, in under a second and without torch. Exporting a torch module
would take 20 s for each model. Sequences are encoded one at a time, so none affects another's result.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # on by default, and read when onnxruntime is imported

import onnx
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the user's program imported it first

type Weights = Mapping[str, np.ndarray]

MAX_TOKENS = 512
_MAX_WEIGHT = 63  # 7 bits, as AVX2 sums pairs of products in 16 bits
_BERT_TYPES = "bert", "distilbert", "roberta", "xlm-roberta"
# Each architecture's parameter names, and BERT's.
_RENAMES = {
    "_proj.": ".", "transformer.layer": "encoder.layer", "q_lin": "self.query", "k_lin": "self.key",
    "v_lin": "self.value", "out_lin": "output.dense", "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense", "ffn.lin2": "output.dense", "output_layer_norm": "output.LayerNorm",
    "LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias",
}  # fmt: skip


def is_supported(config: Mapping[str, Any]) -> bool:
    """Return whether `Int8Encoder` implements the architecture of this transformers config."""
    if config.get("hidden_act", config.get("activation")) != "gelu" or config.get("is_decoder"):
        return False
    if config["model_type"] in _BERT_TYPES:
        return config.get("position_embedding_type", "absolute") == "absolute"
    return bool(
        config["model_type"] == "deberta-v2"
        and config.get("relative_attention")
        and config.get("share_att_key")
        and config.get("norm_rel_ebd") == "layer_norm"
        and config.get("position_buckets", 0) > 0
        and all(term in (config.get("pos_att_type") or ()) for term in ("c2p", "p2c"))
        and not config.get("position_biased_input", True)
        and not config.get("conv_kernel_size")
        and config.get("embedding_size") in (None, config["hidden_size"])
    )


class Int8Encoder:
    """The last hidden states of a transformers encoder, to within the error of quantization.

    Args:
        config: The model's config.json, for which `is_supported` holds.
        weights: Its state dict, with or without the base model's prefix.

    Attributes:
        word_embeddings: [token id, feature].
    """

    def __init__(self, config: Mapping[str, Any], weights: Weights) -> None:
        table = next(name for name in weights if name.endswith("embeddings.word_embeddings.weight"))
        prefix = table.removesuffix("embeddings.word_embeddings.weight")
        weights = {_rename(name.removeprefix(prefix)): array for name, array in weights.items()}
        self.word_embeddings = weights["embeddings.word_embeddings.weight"]
        zeros = np.zeros((MAX_TOKENS, self.word_embeddings.shape[1]), np.float32)
        first_position = config["pad_token_id"] + 1 if "roberta" in config["model_type"] else 0
        self._positions = weights.get("embeddings.position_embeddings.weight", zeros)[first_position:]
        self._types = weights.get("embeddings.token_type_embeddings.weight", zeros[:1])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # `map_in_threads` is more efficient
        self._session = onnxruntime.InferenceSession(_Graph(config, weights).serialize(), options)

    def encode_embeddings(self, embeddings: np.ndarray, type_ids: Iterable[int] = (0,)) -> np.ndarray:
        """Return [token, feature] for the word embeddings of one sequence of at most MAX_TOKENS tokens."""
        types = self._types.take([*type_ids], axis=0, mode="clip")
        inputs = embeddings.astype(np.float32) + self._positions[: len(embeddings)] + types
        return self._session.run(None, {"embeddings": inputs})[0]


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map with a thread for each core. Ray sets OMP_NUM_THREADS to the cores that an actor reserved."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    with ThreadPoolExecutor((limit.isdecimal() and int(limit)) or os.process_cpu_count()) as pool:
        return list(pool.map(function, items))


def _rename(name: str) -> str:
    for old, new in _RENAMES.items():
        name = name.replace(old, new)
    return name


class _Graph:
    """Builds the ONNX graph. Values are referred to by name, and arrays become constants."""

    def __init__(self, config: Mapping[str, Any], weights: Weights) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.head_count: int = config.get("num_attention_heads") or config["n_heads"]
        self.epsilon: float = config.get("layer_norm_eps", 1e-12)

    def serialize(self) -> bytes:
        states = self.add_norm("embeddings", "embeddings.LayerNorm")
        relative = self.add_relative_indices() if self.config["model_type"] == "deberta-v2" else None
        for index in range(self.config.get("num_hidden_layers") or self.config["n_layers"]):
            layer = f"encoder.layer.{index}"
            context = self.add_attention(states, f"{layer}.attention.self", relative)
            states = self.add_residual(states, context, f"{layer}.attention.output")
            hidden = self.add("Gelu", self.add_linear(states, f"{layer}.intermediate.dense"))
            states = self.add_residual(states, hidden, f"{layer}.output")
        inputs, outputs = (
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])]
            for name in ("embeddings", states)
        )
        graph = onnx.helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants)
        opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("com.microsoft", 1)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        self.nodes.append(onnx.helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def add_constant(self, value: Any) -> str:
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def get_parameters(self, module: str) -> list[np.ndarray]:
        return [self.weights[f"{module}.{name}"].astype(np.float32) for name in ("weight", "bias")]

    def add_norm(self, states: str, module: str) -> str:
        return self.add("LayerNormalization", states, *self.get_parameters(module), epsilon=self.epsilon)

    def add_residual(self, states: str, hidden: str, module: str) -> str:
        total = self.add("Add", states, self.add_linear(hidden, f"{module}.dense"))
        return self.add_norm(total, f"{module}.LayerNorm")

    def add_linear(self, states: str, *modules: str) -> str:
        """The modules' outputs side by side. Tokens are scaled first, since a few have huge activations."""
        weight, bias = map(np.concatenate, zip(*map(self.get_parameters, modules), strict=True))
        scales = np.abs(weight).max(1).clip(1e-12) / _MAX_WEIGHT
        quantized = np.rint(weight / scales[:, None]).astype(np.int8).T
        peaks = self.add("Max", self.add("ReduceMax", self.add("Abs", states), [1]), np.float32(1e-6))
        scaled = self.add("Div", states, peaks)
        product = self.add("DynamicQuantizeMatMul", scaled, quantized, scales, domain="com.microsoft")
        return self.add("Add", self.add("Mul", product, peaks), bias)

    def add_attention(self, states: str, module: str, relative: tuple[str, str, str] | None) -> str:
        """Multi-head attention. DeBERTa adds terms between each token and its distance to the other."""
        projections = self.add_linear(states, f"{module}.query", f"{module}.key", f"{module}.value")
        projections = self.add("Reshape", projections, [0, 3, self.head_count, -1])
        projections = self.add("Transpose", projections, perm=[1, 2, 0, 3])
        query, key, value = (self.add("Gather", projections, index) for index in range(3))
        terms = [self.add("MatMul", query, self.add("Transpose", key, perm=[0, 2, 1]))]
        if relative:
            start, stop, indices = relative
            for vectors, name, step in (query, "key", 1), (key, "query", -1):
                table = self.project_distances(f"{module}.{name}")[..., ::step]
                products = self.add("MatMul", vectors, self.add("Slice", table, start, stop, [2]))
                terms.append(self.add("GatherElements", products, indices, axis=2))
            terms[-1] = self.add("Transpose", terms[-1], perm=[0, 2, 1])
        head_size = len(self.weights[f"{module}.query.bias"]) // self.head_count
        scores = self.add("Mul", self.add("Sum", *terms), np.float32((len(terms) * head_size) ** -0.5))
        context = self.add("MatMul", self.add("Softmax", scores), value)
        return self.add("Reshape", self.add("Transpose", context, perm=[1, 0, 2]), [0, -1])

    def add_relative_indices(self) -> tuple[str, str, str]:
        """The slice of `project_distances` that a sequence needs, and [head, i, j]: where i − j is in it."""
        length = self.add("Shape", "embeddings", end=1)
        steps = self.add("Range", 0, self.add("Squeeze", length), 1)
        indices = self.add("Add", self.add("Sub", self.add("Unsqueeze", steps, [1]), steps), length)
        indices = self.add("Expand", indices, [self.head_count, 1, 1])
        return self.add("Sub", [MAX_TOKENS], length), self.add("Add", [MAX_TOKENS], length), indices

    def project_distances(self, module: str) -> np.ndarray:
        """[head, feature, distance], for the distances from −MAX_TOKENS to MAX_TOKENS."""
        config, distances = self.config, np.arange(-MAX_TOKENS, MAX_TOKENS + 1)
        span, limit = config["position_buckets"], config.get("max_relative_positions", -1)
        half, limit = span // 2, limit if limit > 0 else config["max_position_embeddings"]
        far = np.log(np.abs(distances).clip(half) / half) / np.log((limit - 1) / half)
        buckets = np.sign(distances) * (np.abs(distances).clip(max=half) + np.ceil(far * (half - 1)))
        table = self.weights["encoder.rel_embeddings.weight"].astype(np.float32)
        gain, shift = self.get_parameters("encoder.LayerNorm")
        table = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + self.epsilon)
        weight, bias = self.get_parameters(module)
        projected = ((gain * table + shift) @ weight.T + bias)[
            (buckets + span).clip(0, 2 * span - 1).astype(int)
        ]
        return projected.T.reshape(self.head_count, -1, len(distances))
