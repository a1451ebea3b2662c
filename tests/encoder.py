"""A tiny sentence encoder in the real formats, which knows the words of `make_message` and some synonyms."""

import json
import re

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.mail import WORDS

NAME = "tests/tiny"
SYNONYMS = {"ham": "zog zag zig zug", "spam": "quib quab quob queb"}
"""Words that no labelled message has, and that only the encoder can place."""


def write_encoder(folder, seed=0):
    """As a repository on the model hub lays it out."""
    words = {
        label: set(re.findall(r"[a-z]+", f"{WORDS[label].values()} {SYNONYMS[label]}".lower()))
        for label in ("ham", "spam")
    }
    vocabulary = ["[UNK]", *sorted(words["ham"] | words["spam"])]
    vectors = np.random.default_rng(seed).normal(0, 0.3, (len(vocabulary), 16)).astype(np.float32)
    vectors[:, 0] = [(word in words["spam"]) - (word in words["ham"]) for word in vocabulary]
    vectors[0] *= 0.05
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["tokens"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "length"])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, ["texts", "length", 16])],
        [numpy_helper.from_array(vectors, "vectors")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "unk_token": "[UNK]",
            "vocab": {w: n for n, w in enumerate(vocabulary)},
        },
    }
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx" / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
