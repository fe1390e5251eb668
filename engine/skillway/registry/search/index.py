"""Hybrid ranking of signatures: BM25 plus, if a model is available, embedding similarity."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.registry.search.lexical import Bm25Index, split_identifier

if TYPE_CHECKING:
    from skillway.registry.search.embeddings import VectorIndex

DEFAULT_EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"
#: The weight of the semantic score in the fused score. Rankings are stable from 0.7 to 0.9.
SEMANTIC_WEIGHT = 0.8
#: Below this cosine similarity, a signature that shares no term with the query is excluded.
MIN_COSINE = 0.15
#: In characters. A query's intent is at its start; the rest is usually pasted data.
MAX_QUERY_LENGTH = 4000

_EXTRA_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")
log = logging.getLogger("skillway.search")


class SearchIndex:
    """Built once per catalogue; `find_matches` is thread-safe.

    Args:
        cache_dir: Where to cache the document vectors.
        embeddings: The embedding model's name or directory, or `none`. By default, a small English
            model if the `search` extra is installed.
    """

    def __init__(
        self, signatures: Sequence[Signature], cache_dir: Path, embeddings: str | None = None
    ) -> None:
        self._signatures = list(signatures)
        self._documents = [get_search_texts(signature) for signature in signatures]
        self._lexical_index = Bm25Index([" ".join(texts) for texts in self._documents])
        self._indices_by_name: dict[str, list[int]] = {}
        for index, signature in enumerate(signatures):
            for name in (signature.name, *signature.aliases):
                self._indices_by_name.setdefault(_normalize_name(name), []).append(index)
        self._vector_index = self._load_vector_index(embeddings, cache_dir) if signatures else None

    def _load_vector_index(self, model: str | None, cache_dir: Path) -> VectorIndex | None:
        if (model or "").lower() == "none" or not (model or all(map(find_spec, _EXTRA_MODULES))):
            return None
        try:
            from skillway.registry.search.embeddings import VectorIndex

            return VectorIndex(self._documents, model or DEFAULT_EMBEDDINGS, cache_dir)
        # The hub, the tokenizer and the runtime share no base class for their errors.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            if isinstance(error, ImportError):
                cause = 'install it with: pip install "skillway[search]"'
            message = f'cannot load the embedding model "{model or DEFAULT_EMBEDDINGS}": {cause}'
            if model:
                raise UsageError(message, "NOT_CONFIGURED") from None
            log.warning(
                "%s. Using keyword search; set SKILLWAY_EMBEDDINGS=none to skip the model.", message
            )
            return None

    def find_matches(
        self,
        query: str,
        limit: int = 5,
        domain: str | None = None,
        predicate: Callable[[Signature], object] | None = None,
    ) -> list[Signature]:
        """Return up to `limit` matches, best first. An exact name or alias ranks highest.

        Unrelated signatures are excluded, but an empty `query` matches all of them.
        """
        if query.strip():
            scores = self._score_query(query[:MAX_QUERY_LENGTH])
        else:
            scores = dict.fromkeys(range(len(self._signatures)), 0.0)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        allowed = (
            signature
            for signature in map(self._signatures.__getitem__, ranked)
            if (not domain or signature.domain.casefold() == domain.casefold())
            and (predicate is None or predicate(signature))
        )
        return list(islice(allowed, max(limit, 0)))

    def _score_query(self, query: str) -> dict[int, float]:
        """Return the fused score of each matching signature, by index."""
        lexical = self._lexical_index.score_query(query)
        vectors = self._vector_index
        semantic = vectors.score_query(query) if vectors else [0.0] * len(lexical)
        z_scores = zip(_compute_z_scores(lexical), _compute_z_scores(semantic), strict=True)
        scores = {
            index: (1 - SEMANTIC_WEIGHT) * lexical_z + SEMANTIC_WEIGHT * semantic_z
            for index, (lexical_z, semantic_z) in enumerate(z_scores)
            if lexical[index] or semantic[index] >= MIN_COSINE
        }
        exact_matches = self._indices_by_name.get(_normalize_name(query), ())
        return scores | dict.fromkeys(exact_matches, math.inf)


def _normalize_name(name: str) -> str:
    return " ".join(split_identifier(name).casefold().split())


def get_search_texts(signature: Signature) -> list[str]:
    """Return the texts to index. `avoid_when` is excluded, as its terms would match wrongly."""
    names = ", ".join(map(split_identifier, (signature.name, *signature.aliases)))
    examples = [e.get("request") if isinstance(e, Mapping) else e for e in signature.examples]
    summary = f"{names}: {signature.description} {signature.domain}".strip()
    return [summary, *signature.use_when, *(str(example) for example in examples if example)]


def _compute_z_scores(scores: list[float]) -> list[float]:
    """Standardise `scores`, so that lexical and semantic scores can be added."""
    mean = sum(scores) / max(len(scores), 1)
    deviation = math.sqrt(sum((score - mean) ** 2 for score in scores) / max(len(scores), 1)) or 1
    return [(score - mean) / deviation for score in scores]
