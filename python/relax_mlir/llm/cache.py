"""The memory for the keys and values of all of a model's sequences."""

import contextlib
import heapq
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from .config import Config

#: How many positions a page holds, of every layer.
PAGE_LENGTH = 64
CACHE_DTYPE = "float16"
_FEWEST_PAGES = 64
_HUGE_PAGE_BYTES = 2 << 20


def page_shape(config: Config) -> list[int]:
    """A head's keys are followed by its values."""
    return [len(config.layers), config.key_heads, 2, PAGE_LENGTH, config.head_width]


class PagePool:
    """One array of pages, which doubles when they run out. Only those in use take memory.

    It has no lock of its own.
    """

    def __init__(self, config: Config) -> None:
        self._page_shape = page_shape(config)
        self._page_bytes = math.prod(self._page_shape) * np.dtype(CACHE_DTYPE).itemsize
        self._memory, self.array = self._map(_FEWEST_PAGES)
        #: A heap, so that the pages in use stay together.
        self._free = list(range(_FEWEST_PAGES))

    @property
    def pages_in_use(self) -> int:
        return len(self.array) - len(self._free)

    def resize(self, pages: list[int], count: int) -> None:
        """Takes or gives back pages at the end of a list, until it has `count`."""
        while len(pages) < count:
            if not self._free:
                self._grow()
            pages.append(heapq.heappop(self._free))
        while len(pages) > count:
            heapq.heappush(self._free, page := pages.pop())
            self._forget(self._memory, page)

    def _map(self, count: int) -> tuple[mmap.mmap, NDArray[Any]]:
        size = count * self._page_bytes
        try:
            memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise Error(f"there is no memory for a cache of {size:,} bytes: {error}") from None
        if size >= _FEWEST_PAGES * _HUGE_PAGE_BYTES // 4:
            with contextlib.suppress(OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        return memory, np.frombuffer(memory, CACHE_DTYPE).reshape(count, *self._page_shape)

    def _forget(self, memory: mmap.mmap, page: int) -> None:
        start = -(-page * self._page_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        end = (page + 1) * self._page_bytes // mmap.PAGESIZE * mmap.PAGESIZE
        if start < end:
            memory.madvise(mmap.MADV_DONTNEED, start, end - start)

    def _grow(self) -> None:
        count = len(self.array)
        memory, array = self._map(2 * count)
        array[:count] = self.array
        self._memory, self.array, self._free = memory, array, list(range(count, 2 * count))
