"""Compiles each Stan program once, into the cache.

It runs the commands that CmdStan's makefile would run, not make itself: make cannot take paths
with spaces, lets conda's `-O2` override `-O3`, and writes inside the CmdStan folder.
"""

import hashlib
import os
import re
import shutil
import threading
from pathlib import Path

from pybnp.cmdstan import trim
from pybnp.cmdstan.cache import announce, cache_folder, locked
from pybnp.cmdstan.flags import flags_for
from pybnp.cmdstan.probe import Toolchain
from pybnp.cmdstan.process import run
from pybnp.cmdstan.sources import Sources, read_sources
from pybnp.cmdstan.toolchain import ensure_toolchain
from pybnp.errors import ToolchainError


def executable(
    program: str | Path, *, optimize: bool = True, cancel: threading.Event | None = None
) -> Path:
    """The compiled form of one of pybnp's programs (by name) or of any Stan file (by path).

    `optimize` switches stanc's `--O1`. Setting `cancel`, from any thread, stops an installation,
    a compilation or a wait for another's, and raises `concurrent.futures.CancelledError`.
    """
    sources = read_sources(program)
    toolchain = ensure_toolchain(cancel=cancel)
    target = cached_path(sources, toolchain, optimize=optimize)
    if os.access(target, os.F_OK):
        return target
    with locked(target.parent, cancel):
        if not target.exists():
            announce(f"compiling the Stan program {sources.name} (once; about a minute)")
            _build(sources, toolchain, optimize, target, cancel)
    return target


def cached_path(sources: Sources, toolchain: Toolchain, *, optimize: bool) -> Path:
    """Where the executable is, or will be. The folder's name hashes all that shapes it."""
    ingredients = (
        sources,
        optimize,
        str(toolchain.path),
        toolchain.version,
        toolchain.compiler,
        toolchain.compile_command,
        toolchain.link_command,
        flags_for(toolchain.main_object),
        trim.REPLACEMENT,
    )
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()[:16]
    return cache_folder() / "programs" / f"{sources.name}-{digest}" / sources.name


def _build(
    sources: Sources,
    toolchain: Toolchain,
    optimize: bool,
    target: Path,
    cancel: threading.Event | None,
) -> None:
    work = target.with_name("work.tmp")
    shutil.rmtree(work, ignore_errors=True)  # left by a killed build
    work.mkdir(parents=True)
    try:
        translated = _translate(sources, toolchain, optimize, work, cancel)
        _compile(translated, toolchain, cancel).replace(target)
    except ToolchainError as error:
        raise ToolchainError(
            f"Could not compile the Stan program {sources.name}. {_advice(str(error))}\n{error}"
        ) from error
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _translate(
    sources: Sources,
    toolchain: Toolchain,
    optimize: bool,
    work: Path,
    cancel: threading.Event | None,
) -> Path:
    """Turn Stan into C++, from a copy of the text that was hashed: the originals may change."""
    folder = work / "stan"
    for name, text in {**sources.includes, f"{sources.name}.stan": sources.text}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    arguments = ["--O1"] if optimize else []
    arguments += ["--include-paths=.", "--o=../model.cpp", f"./{sources.name}.stan"]
    run(toolchain.path / "bin/stanc", arguments, cancel=cancel, folder=folder)
    translated = work / "model.cpp"
    translated.write_text(trim.trimmed(translated.read_text(encoding="utf-8")), encoding="utf-8")
    return translated


def _compile(translated: Path, toolchain: Toolchain, cancel: threading.Event | None) -> Path:
    work = translated.parent
    flags = flags_for(toolchain.main_object)
    # The compiler's temporary files go where a killed build's leftovers are cleared.
    environment = {**toolchain.environment, "TMPDIR": str(work)}

    def call(compiler: str, *arguments: str | Path) -> None:
        words = [str(argument) for argument in arguments]
        run(Path(compiler), words, cancel=cancel, environment=environment, folder=toolchain.path)

    model, support, linked = work / "model.o", work / "support.cpp", work / "linked"
    call(*toolchain.compile_command, *flags.compile, translated, "-o", model)
    support.write_text(flags.linked_source)
    # The model goes first: where both objects define a template, the linker keeps the first.
    objects = (model, toolchain.main_object, support)
    call(*toolchain.link_command, *flags.link, *objects, *toolchain.libraries, "-o", linked)
    return linked


def _advice(output: str) -> str:
    if re.search("No space left|quota exceeded", output):
        return "The disk is full. Free some space, or set PYBNP_CACHE to another folder."
    if re.search("Killed|SIGKILL|out of memory|memory exhausted", output):
        return "The compiler needs about 3 GB of memory. Close other programs and try again."
    if output.startswith("stanc"):
        return "Correct the program where stanc points."
    return "Run `pybnp doctor` to check the compiler."
