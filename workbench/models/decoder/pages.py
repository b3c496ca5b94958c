"""Hands out the pages of a KV cache, and keeps those of voices and instructions for reuse."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Sequence


class PagePool:
    """A kept page that no sequence uses counts as free, so keeping it makes no request wait."""

    def __init__(self, pages: int) -> None:
        self._lock = threading.RLock()  # any thread may release pages
        self._empty = list(reversed(range(pages)))  # the most recently freed is reused first
        self._pages: dict[bytes, int] = {}  # those that are kept, by key
        self._keys: dict[int, bytes] = {}
        self._users: Counter[int] = Counter()  # of kept pages
        self._unused = OrderedDict[int, None]()  # least recently used first

    def take(self) -> int:
        with self._lock:
            if self._empty:
                return self._empty.pop()
            page, _ = self._unused.popitem(last=False)
            del self._pages[self._keys.pop(page)], self._users[page]
            return page

    def reuse(self, keys: Sequence[bytes]) -> list[int]:
        """Take the pages of as many of the first keys as are kept."""
        found = []
        with self._lock:
            for key in keys:
                if (page := self._pages.get(key)) is None:
                    break
                self._users[page] += 1
                self._unused.pop(page, None)
                found.append(page)
        return found

    def keep(self, keys: Sequence[bytes], pages: Sequence[int]) -> None:
        """Offer a sequence's first pages to others. They are full, so nothing writes them again."""
        with self._lock:
            for key, page in zip(keys, pages, strict=False):
                if key not in self._pages:
                    self._pages[key], self._keys[page], self._users[page] = page, key, 1

    def release(self, pages: Sequence[int]) -> None:
        with self._lock:
            for page in reversed(pages):  # a prefix's later pages are no use without its first
                if page not in self._keys:
                    self._empty.append(page)
                    continue
                self._users[page] -= 1
                if not self._users[page]:
                    self._unused[page] = None
