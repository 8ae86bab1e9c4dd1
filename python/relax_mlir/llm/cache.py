"""The memory for the keys and values of all of a model's sequences."""

import contextlib
import heapq
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..vulkan import DeviceArray
from .config import Config

#: How many positions a page holds, of every layer.
PAGE_LENGTH = 64
CACHE_DTYPE = "float16"
_FEWEST_PAGES, _FEWEST_PAGES_ON_DEVICE = 64, 8
#: Much smaller pages would leave most of a huge page of memory unused.
_LEAST_FOR_HUGE_PAGES = 1 << 19


def page_shape(config: Config) -> list[int]:
    """A head's keys are followed by its values."""
    return [len(config.layers), config.key_heads, 2, PAGE_LENGTH, config.head_width]


class PagePool:
    """One array of pages, which doubles when they run out. Only those in use take memory.

    It has no lock of its own.
    """

    def __init__(self, config: Config) -> None:
        self._shape = page_shape(config)
        self.page_bytes = math.prod(self._shape) * np.dtype(CACHE_DTYPE).itemsize
        self._memory: mmap.mmap | None = None
        #: A heap, so that the pages in use stay together.
        self._free: list[int] = []

    @property
    def array(self) -> NDArray[Any] | DeviceArray:
        return np.frombuffer(self._memory or bytearray(), CACHE_DTYPE).reshape(-1, *self._shape)

    @property
    def pages_in_use(self) -> int:
        return self.array.shape[0] - len(self._free)

    def resize(self, pages: list[int], count: int) -> None:
        """Takes or gives back pages at the end of a list, until it has `count`."""
        while len(pages) < count:
            if not self._free:
                self._grow()
            pages.append(heapq.heappop(self._free))
        while self._memory and len(pages) > count:
            heapq.heappush(self._free, page := pages.pop())
            start = -(-page * self.page_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
            end = (page + 1) * self.page_bytes // mmap.PAGESIZE * mmap.PAGESIZE
            if start < end:
                self._memory.madvise(mmap.MADV_DONTNEED, start, end - start)

    def _grow(self) -> None:
        before = self.array.shape[0]
        after = max(2 * before, _FEWEST_PAGES)
        try:
            self._memory = self._remapped(after * self.page_bytes)
        except OSError as error:
            raise Error(f"cannot map {after * self.page_bytes:,} bytes of cache: {error}") from None
        self._free = list(range(before, after))

    def _remapped(self, size: int) -> mmap.mmap:
        # This copies nothing, but is refused while a view lives on, as in a traceback.
        with contextlib.suppress(BufferError):
            if self._memory:
                self._memory.resize(size)
                return self._memory
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        if self.page_bytes >= _LEAST_FOR_HUGE_PAGES:
            with contextlib.suppress(OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        memory.write(self._memory or b"")
        return memory


class DevicePagePool(PagePool):
    """The same on a GPU, where every page takes memory."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._array = DeviceArray(np.zeros([0, *self._shape], CACHE_DTYPE))

    @property
    def array(self) -> DeviceArray:
        return self._array

    def _grow(self) -> None:
        before = self._array.shape[0]
        more = np.zeros([max(before, _FEWEST_PAGES_ON_DEVICE), *self._shape], CACHE_DTYPE)
        self._array = DeviceArray(np.concatenate([self._array.numpy(), more]))
        self._free = list(range(before, self._array.shape[0]))
