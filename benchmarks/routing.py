"""Measure the ranking quality and latency of `find`, with and without embeddings.

python benchmarks/routing.py
"""

from __future__ import annotations

import math
import os
import statistics
import time
from itertools import cycle

from evals import CACHE_DIRECTORY, read_jsonl

from skillway import Engine, Signature, Skill
from skillway.registry.search import SearchIndex

LARGE_CATALOGUE_SIZE = 1000

LabelledRequests = list[tuple[str, str]]


def build_signature(name: str, description: str, examples: tuple[str, ...] = ()) -> Signature:
    return Signature(name, "read", {}, {}, description=description, examples=examples)


def load_english_dataset(with_examples: bool) -> tuple[list[Signature], LabelledRequests]:
    examples = read_jsonl("routing/examples.jsonl") if with_examples else []
    catalogue = [
        build_signature(
            skill["name"],
            skill["description"],
            tuple(example["request"] for example in examples if example["skill"] == skill["name"]),
        )
        for skill in read_jsonl("routing/catalogue.jsonl")
    ]
    requests = read_jsonl("routing/requests.jsonl")
    return catalogue, [(case["request"], case["skill"]) for case in requests]


def load_chinese_dataset() -> tuple[list[Signature], LabelledRequests]:
    """Load the Chinese calling cases, pooling all their candidates into one catalogue."""
    cases = read_jsonl("calling-zh/requests.jsonl")
    skills = {skill["name"]: skill["description"] for case in cases for skill in case["skills"]}
    requests = [(case["request"], case["answer"]["skill"]) for case in cases if case["answer"]]
    return [build_signature(*skill) for skill in skills.items()], requests


def measure_ranking(index: SearchIndex, requests: LabelledRequests) -> str:
    ranks = []
    for request, expected in requests:
        names = [match.name for match in index.find_matches(request, limit=10)]
        ranks.append(names.index(expected) + 1 if expected in names else math.inf)
    recall = statistics.mean(rank <= 10 for rank in ranks)
    ndcg = statistics.mean(1 / math.log2(rank + 1) if rank <= 5 else 0 for rank in ranks)
    return f"recall@10 {recall:.3f}, nDCG@5 {ndcg:.3f} ({len(ranks)} requests)"


def measure_latency(embeddings: str | None) -> str:
    """Measure the latency of `Engine.find`, excluding the first call, which builds the index."""
    os.environ["SKILLWAY_EMBEDDINGS"] = embeddings or ""
    catalogue, requests = load_english_dataset(with_examples=True)
    skills = [
        Skill.from_schema(
            name=f"skill{index}",
            description=signature.description,
            examples=signature.examples,
            input_schema={},
            execute=dict,
            effect="read",
        )
        for index, signature in zip(range(LARGE_CATALOGUE_SIZE), cycle(catalogue))
    ]
    latencies = []
    with Engine(CACHE_DIRECTORY, skills=skills) as engine:
        engine.find("anything")
        for request, _ in requests:
            start_time = time.perf_counter()
            engine.find(request, limit=10)
            latencies.append((time.perf_counter() - start_time) * 1000)
    p95 = statistics.quantiles(latencies, n=20)[-1]
    return f"median {statistics.median(latencies):.1f} ms, 95th percentile {p95:.1f} ms"


def main() -> None:
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    datasets = {
        "examples": load_english_dataset(True),
        "no examples": load_english_dataset(False),
        "Chinese": load_chinese_dataset(),
    }
    for label, embeddings in (("lexical", "none"), ("lexical and semantic", None)):
        for name, (catalogue, requests) in datasets.items():
            index = SearchIndex(catalogue, CACHE_DIRECTORY / name, embeddings)
            print(f"{label}, {name}, {len(catalogue)} skills: {measure_ranking(index, requests)}")
        print(f"{label}, {LARGE_CATALOGUE_SIZE} skills: {measure_latency(embeddings)}")


if __name__ == "__main__":
    main()
