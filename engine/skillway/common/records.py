"""The base class for dataclasses that are also serialized as JSON objects."""

from __future__ import annotations

from typing import Any


class Record:
    """A dataclass whose fields are readable as `record.code` or as `record["code"]`."""

    __slots__ = ()
    __dataclass_fields__: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise KeyError(name)
        return getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
