"""Decoding users' bytes as text."""

import codecs
import re

from skillway.common.errors import SkillError

_CONTEXT_BYTES = 32
#: Other encodings do not start with this many valid UTF-8 continuation bytes by chance.
_MIN_CONTINUATION_BYTES = 8
#: chardet has no prior, so with little evidence a rarer code page can beat the most common one.
_PRIORS: dict[str | None, float] = {"cp1252": 0.008, "cp1257": -0.004}


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decode `data` and drop any byte order mark. No byte is replaced. Raises SkillError.

    Args:
        encoding: The declared encoding. Without one, valid UTF-8 is decoded as UTF-8, and the
            encoding of other data is detected.
    """
    if not encoding:
        try:
            return data.decode().removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            # Corrupt UTF-8 must fail below: chardet would garble all its valid characters.
            encoding = "utf-8" if _is_utf8_prefix(data[: error.start]) else _detect_encoding(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = getattr(error, "object", data).count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"line {line} is not {encoding} text; convert it to UTF-8"
        raise SkillError("PARSE_FAILED", message) from None
    except (LookupError, ValueError):
        raise SkillError("INVALID_PARAMS", f'there is no encoding "{encoding}"') from None


def _is_utf8_prefix(prefix: bytes) -> bool:
    continuation_bytes = len(prefix) - len(prefix.decode())
    return prefix.startswith(codecs.BOM_UTF8) or continuation_bytes >= _MIN_CONTINUATION_BYTES


def _detect_encoding(data: bytes) -> str:
    import chardet

    # chardet samples only the start of its input, so skip leading ASCII, keeping UTF-32 aligned.
    first_non_ascii = next(re.finditer(rb"[\x80-\xff]", data)).start()
    candidates = chardet.detect_all(
        data[max(first_non_ascii - _CONTEXT_BYTES, 0) // 4 * 4 :],
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        ignore_threshold=True,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )
    best = max(candidates, key=lambda c: c["confidence"] + _PRIORS.get(c["encoding"], 0))
    if (encoding := best["encoding"]) is None:
        message = "the data is binary or in an unknown encoding; convert it to UTF-8"
        raise SkillError("PARSE_FAILED", message)
    return encoding
