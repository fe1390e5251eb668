"""Semantic similarity from a small local embedding model. Requires the `search` extra."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import huggingface_hub as hub
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

Vectors = NDArray[np.float32]

MAX_TOKENS = 256
#: A text with a higher ratio of unknown tokens is in a script that the model does not support.
MAX_UNKNOWN_RATIO = 0.25
#: A document's first text summarises it; each of the others describes one use case.
SUMMARY_WEIGHT = 2


def _fetch_model_file(model: str, name: str) -> str:
    if Path(model).is_dir():
        return str(Path(model, name))
    # Revalidating a cached file with the hub would cost a round trip in every process.
    if isinstance(cached := hub.try_to_load_from_cache(model, name), str):
        return cached
    # Fail fast when offline: `hf_hub_download` would retry for 30 seconds.
    hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=10)
    return hub.hf_hub_download(model, name)


def _normalize_vectors(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
    return scaled


class Encoder:
    """`model` is a Hugging Face id or a directory, with `tokenizer.json` and `onnx/model.onnx`."""

    def __init__(self, model: str) -> None:
        self._tokenizer = Tokenizer.from_file(_fetch_model_file(model, "tokenizer.json")).compile()
        self._unknown_ids = [self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")]
        options = onnxruntime.SessionOptions()
        # For one short text, thread synchronisation costs more than parallelism saves.
        options.intra_op_num_threads = 1
        model_path = _fetch_model_file(model, "onnx/model.onnx")
        self._session = onnxruntime.InferenceSession(model_path, options)
        self._input_names = [node.name for node in self._session.get_inputs()]

    def encode(self, text: str) -> Vectors:
        """Return a unit vector, or zeros if `text` exceeds `MAX_UNKNOWN_RATIO`."""
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0]
        unknown_count = sum(token in self._unknown_ids for token in encoding.ids)
        is_supported = unknown_count <= MAX_UNKNOWN_RATIO * len(tokens)
        return _normalize_vectors(tokens.mean(axis=0) * is_supported)


class VectorIndex:
    """One unit vector per document: the weighted mean of its texts' embeddings."""

    def __init__(self, documents: Sequence[Sequence[str]], model: str, cache_dir: Path) -> None:
        self._encoder = Encoder(model)
        file = cache_dir / f"vectors-{_hash_text(model)}.npz"
        cached = _load_vectors(file)
        keys = [_hash_text("\0".join(texts)) for texts in documents]
        missing = {k: texts for k, texts in zip(keys, documents, strict=True) if k not in cached}
        cached |= {key: self._embed_document(texts) for key, texts in missing.items()}
        self._vectors = np.array([cached[key] for key in keys])
        if missing:
            _save_vectors(file, keys, self._vectors)

    def _embed_document(self, texts: Sequence[str]) -> Vectors:
        summary, *details = map(self._encoder.encode, texts)
        return _normalize_vectors(np.sum([SUMMARY_WEIGHT * summary, *details], axis=0))

    def score_query(self, query: str) -> list[float]:
        """Return each document's cosine similarity: 0 if it or `query` could not be encoded."""
        vector = self._encoder.encode(query)
        cosines: list[float] = np.einsum("ij,j", self._vectors, vector).tolist()
        return cosines


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _load_vectors(file: Path) -> dict[str, Vectors]:
    try:
        with np.load(file) as stored:
            return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return {}


def _save_vectors(file: Path, keys: list[str], vectors: Vectors) -> None:
    # The cache is only an optimisation, so an unwritable directory is not an error.
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as temp_file:
            np.savez(temp_file, keys=keys, vectors=vectors)
        Path(temp_file.name).replace(file)
