"""A sentence encoder under onnxruntime, and the folder that holds one."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.meaning import ID_LENGTH, Meaning

# Otherwise onnxruntime stores a device id and uploads telemetry, before any call can stop it. It is set here
# and not beside the import below, which runs in a thread: changing the environment is not thread-safe.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

MODEL, TOKENIZER, MANIFEST = "model.onnx", "tokenizer.json", "encoder.json"
MAX_TOKENS = 96
"""The cost grows with the tokens, and the subject and opening lines say what a message is about."""


@dataclass(frozen=True, slots=True)
class Manifest:
    name: str
    checksums: Mapping[str, str]
    """The SHA-256 of MODEL and of TOKENIZER."""

    @classmethod
    def of(cls, name: str, files: Mapping[str, bytes]) -> Self:
        return cls(name, {file: hashlib.sha256(data).hexdigest() for file, data in files.items()})

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            written = json.loads((folder / MANIFEST).read_bytes())
            return cls(written["name"], {file: written["checksums"][file] for file in (MODEL, TOKENIZER)})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise HamguardError(f"Cannot read {folder / MANIFEST}: {error}") from None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=2).encode()

    @property
    def id(self) -> str:
        both = f"{self.checksums[MODEL]} {self.checksums[TOKENIZER]}"
        return hashlib.sha256(both.encode()).hexdigest()[:ID_LENGTH]


def read_folder(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The files of an installed encoder, checked against its manifest."""
    manifest = Manifest.read(folder)
    try:
        files = {file: (folder / file).read_bytes() for file in manifest.checksums}
    except OSError as error:
        raise HamguardError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if Manifest.of(manifest.name, files) != manifest:
        raise HamguardError(f"The encoder in {folder} is damaged: a checksum does not match.")
    return manifest, files


class Encoder:
    """A BERT-like model whose first output has a vector for each token. It uses one core."""

    def __init__(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        # Imported here, as most processes never encode anything.
        import onnxruntime
        import tokenizers

        self.manifest, self.id = manifest, manifest.id
        onnxruntime.disable_telemetry_events()  # For a program that loaded onnxruntime before this module.
        tokenizers.set_max_threads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(files[MODEL], options, ["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            tokenizer = tokenizers.Tokenizer.from_str(files[TOKENIZER].decode())
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self.read("A first sentence shows that the two files fit together.")
        except Exception as error:  # Neither library has a base class of its own for errors.
            raise HamguardError(f"{manifest.name} is not a usable sentence encoder: {error}") from None

    def read(self, text: str) -> Meaning:
        """One text at a time: in a batch, a quantised model's results depend on the other texts."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (tokens,) = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return Meaning.of(self.id, np.atleast_2d(tokens).mean(axis=0))
