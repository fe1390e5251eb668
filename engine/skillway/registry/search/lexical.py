"""Lexical similarity: BM25 over English stems and Chinese character bigrams."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import Stemmer

#: Term frequency saturation and length normalisation, at their usual values.
BM25_K1 = 1.5
BM25_B = 0.75

#: Chinese characters and kana, which are written without spaces between words.
_CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"([{_CJK_RANGES}]+)|([^\W_{_CJK_RANGES}]+)")
_IDENTIFIER_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_")
_STOP_WORDS = frozenset(
    """a about also am an and any are as at be been but by can could d do does for from had has
    have he her his how i if in into is it its just ll m me my of on or our please re s she should
    so some such t than that the their them then there these they this those to us ve was we were
    what which who will with would you your
    一下 一个 帮我 请帮 请问 我想 我要 我们 我的 可以 需要 什么 这个 那个""".split()  # noqa: SIM905
)


def split_identifier(name: str) -> str:
    """Insert spaces between the words of `name`, such as `pdf_report` or `PDFReport`."""
    return _IDENTIFIER_BOUNDARY.sub(" ", name)


def is_same_script(left: str, right: str) -> bool:
    """Whether both texts or neither contain CJK characters, so that they can share terms."""
    return bool(re.search(f"[{_CJK_RANGES}]", left)) == bool(re.search(f"[{_CJK_RANGES}]", right))


def extract_terms(text: str) -> list[str]:
    """Return the stems and CJK bigrams of `text`, without stop words."""
    tokens: list[str] = []
    normalized = split_identifier(unicodedata.normalize("NFKC", text)).casefold()
    for cjk_run, word in _TOKEN.findall(normalized):
        tokens += [a + b for a, b in pairwise(cjk_run)] or [cjk_run or word]
    # A stemmer is not thread-safe, and is cheap to create with its cache disabled.
    stemmer = Stemmer.Stemmer("english", 0)
    stems: list[str] = stemmer.stemWords([term for term in tokens if term not in _STOP_WORDS])
    return stems


class Bm25Index:
    def __init__(self, documents: Sequence[str]) -> None:
        counts = [Counter(extract_terms(document)) for document in documents]
        self._document_count = len(counts)
        mean_length = sum(count.total() for count in counts) / max(self._document_count, 1) or 1
        self._postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for index, count in enumerate(counts):
            length = count.total() / mean_length
            length_norm = BM25_K1 * (1 - BM25_B + BM25_B * length)
            for term, frequency in count.items():
                self._postings[term].append((index, frequency / (frequency + length_norm)))

    def score_query(self, query: str) -> list[float]:
        """Return each document's score: 0 if it shares no term with `query`."""
        scores = [0.0] * self._document_count
        for term in dict.fromkeys(extract_terms(query)):
            postings = self._postings.get(term, ())
            idf = math.log(1 + (self._document_count - len(postings) + 0.5) / (len(postings) + 0.5))
            for index, weight in postings:
                scores[index] += idf * weight
        return scores
