"""Numba decorators with the project's compilation options."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

from foretrace.runtime.jit_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])


def compile_kernel(function: Function, **options: object) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk. The kernel releases the GIL."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def compile_without_refcounts(function: Function) -> Function:
    """Like `compile_kernel`, but without reference counting. `function` must not allocate arrays."""
    return compile_kernel(function, _nrt=False)


def compile_with_fastmath(function: Function) -> Function:
    """Like `compile_without_refcounts`, and allow floating-point reassociation, so that sums are vectorized."""
    return compile_kernel(function, _nrt=False, fastmath={"reassoc"})
