"""Settings for Python's garbage collector and for glibc's allocator, which save time."""

import atexit
import ctypes
import gc
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
HUGE_PAGE_BYTES = 2**31  # of address space; only the part that is used takes memory


def collect_seldom() -> None:
    """For processes that are ours alone. PyTorch, MLflow and Ray import half a million objects.

    Searching them for garbage, as they load and again at exit, would take a third of a start-up.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc would return each step's activations to the system, and then fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    _use_huge_pages(libc)
    try:
        yield
    finally:  # glibc's default, and the thresholds that it reaches by itself with large arrays
        libc.mallopt(M_MMAP_MAX, 65536)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
        libc.malloc_trim(0)


def _use_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap by a block with transparent huge pages, from which later arrays are taken."""
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(HUGE_PAGE_BYTES)):
        first_page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(HUGE_PAGE_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
