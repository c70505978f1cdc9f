"""Several processes that train one policy, as under torch.distributed."""

from __future__ import annotations

import sys
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Ranks:
    """Outside a process group there is one, and it leads."""

    def __init__(self) -> None:
        self._group = cast(Any, getattr(sys.modules.get("torch"), "distributed", None))
        is_grouped = self._group and self._group.is_available() and self._group.is_initialized()
        self.count: int = self._group.get_world_size() if is_grouped else 1
        self.leads: bool = not is_grouped or self._group.get_rank() == 0

    def from_leader(self, value: T) -> T:
        """Every process must call this at the same step."""
        held = [value]
        if self.count > 1:
            self._group.broadcast_object_list(held, 0)
        return held[0]
