"""Compiler flags that tune a program to this processor and still suit CmdStan's own `main.o`.

Rebuilding `main.o` takes longer than compiling a program, so we link the one that CmdStan has. It
was built for 16-byte vectors, and Eigen there allocates with plain `malloc`. Under AVX, Eigen
switches to an allocator of its own, and a vector made on one side and freed on the other would
corrupt the heap. So Eigen is told to keep using `malloc`, and `malloc` is made to align for AVX.

Aligned blocks also make runs repeatable. Eigen splits a sum at the first aligned element, so
rounding would otherwise depend on addresses, which shift with the length of a file name.
"""

import functools
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

_ALIGNED_MALLOC = """\
#include <cstdlib>
#include <cstring>
#include <new>

extern "C" void* __real_malloc(std::size_t size);

extern "C" void* __wrap_malloc(std::size_t size) {
  if (size < 32) return __real_malloc(size);  // too small to hold an AVX vector
  void* block;
  return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

// Compilers turn malloc followed by zeroing into calloc.
extern "C" void* __wrap_calloc(std::size_t count, std::size_t size) {
  if (__builtin_mul_overflow(count, size, &size)) return nullptr;
  void* block = __wrap_malloc(size);
  return block ? std::memset(block, 0, size) : nullptr;
}

void* operator new(std::size_t size) {
  if (void* block = __wrap_malloc(size ? size : 1)) return block;
  throw std::bad_alloc();
}
"""

# How an AVX and an AVX-512 vector of doubles appear in the names of an object's functions.
_AVX_TYPES = (b"Dv4_d", b"Dv8_d")


@dataclass(frozen=True)
class Flags:
    """What to add to CmdStan's commands. They go last, so that they override conda's."""

    compile: tuple[str, ...]
    link: tuple[str, ...] = ()
    linked_source: str = ""
    processor: str = ""


@functools.cache
def flags_for(main_object: Path) -> Flags:
    # Stopping at the first error keeps it in the tail of the output, which is what we report.
    portable = ("-O3", "-DNDEBUG", "-DSTAN_NO_RANGE_CHECKS", "-w", "-Wfatal-errors")
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return Flags(portable)
    native = ["-march=native", "-mtune=native", "-DEIGEN_MAX_ALIGN_BYTES=16"]
    symbols = main_object.read_bytes()
    # A CmdStan that its owner built with AVX already uses Eigen's own allocator.
    if not any(name in symbols for name in _AVX_TYPES):
        native.append("-DEIGEN_MALLOC_ALREADY_ALIGNED=1")
    return Flags(
        compile=(*portable, *native),
        link=("-Wl,--wrap=malloc,--wrap=calloc",),
        linked_source=_ALIGNED_MALLOC,
        processor=_processor(),
    )


def _processor() -> str:
    """The model and instruction sets, since machines may share a home folder."""
    with Path("/proc/cpuinfo").open() as lines:
        fields = {}
        for line in lines:
            if not line.strip():
                break
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    return f"{fields.get('model name')} {fields.get('flags')}"
