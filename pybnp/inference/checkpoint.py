"""Files from which a killed fit carries on.

A fit is a chain of stages, each fixed by the seed. A checkpoint only remembers how far each stage
got, so a resumed fit equals an unbroken one, and a lost or damaged file costs nothing but time.
"""

import json
import time
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from pybnp.core.errors import warn_user
from pybnp.inference.gibbs.chain import Chain, CommonTuning, JointTuning
from pybnp.inference.gibbs.hamiltonian import Leapfrog, ScoreMetric
from pybnp.inference.recording import Batch, Records
from pybnp.inference.settings import Settings
from pybnp.inference.stan.sampler import StanChain
from pybnp.io.atomic import FilePath, atomic_path, user_path
from pybnp.io.values import Encoder, decode, short_lived
from pybnp.model.model import State

SECONDS_BETWEEN_WRITES = 30.0
_CLASSES = short_lived(
    Batch, Chain, CommonTuning, JointTuning, Leapfrog, Records, ScoreMetric, StanChain, State
)


class Checkpoint:
    """The stages of the fit whose `fingerprint` this is. Without a folder, nothing is kept.

    As a context, it deletes its files on success, and brings them up to date on an error.
    """

    def __init__(self, folder: FilePath | None = None, fingerprint: str = "") -> None:
        self._folder = None if folder is None else user_path(folder).absolute()
        self._prefix = f"pybnp-{fingerprint[:16]}-"
        self._unwritten: dict[str, Any] = {}
        self._started = time.monotonic()
        self._due = self._started + SECONDS_BETWEEN_WRITES
        if self._folder is not None and self._folder.exists() and not self._folder.is_dir():
            raise NotADirectoryError(f"checkpoint must name a folder, but {folder} is a file.")

    def recall(self, stage: str) -> Any:
        """What was last written for a stage, or None."""
        if self._folder is None or not (path := self._path(stage)).exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = [file[f"arr_{number}"] for number in range(len(file) - 1)]
                return decode(json.loads(file["contents"].tobytes()), arrays, _CLASSES)
        except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError):
            warn_user(f"The checkpoint {path} is damaged, so that part of the fit is run again.")
            return None

    def keep(self, stage: str, value: Any) -> None:
        """Note a stage's progress, and write if it is time. The value must not change later."""
        if self._folder is not None:
            self._unwritten[stage] = value
            if time.monotonic() >= self._due:
                self._write()

    def seed(self, settings: Settings) -> int:
        """The stated seed, or else the one that this fit drew when it first began."""
        if settings.seed is not None:
            return settings.chosen_seed()
        self.keep("seed", seed := int(self.recall("seed") or settings.chosen_seed()))
        return seed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if self._folder is None:
            return
        if error is None:
            # The pattern takes in what a kill left half written.
            for path in self._folder.glob(f"*{self._prefix}*.npz"):
                path.unlink(missing_ok=True)
        elif time.monotonic() - self._started >= SECONDS_BETWEEN_WRITES:
            self._write()

    def _path(self, stage: str) -> Path:
        assert self._folder is not None
        return self._folder / f"{self._prefix}{stage}.npz"

    def _write(self) -> None:
        start = time.monotonic()
        try:
            for stage, value in self._unwritten.items():
                encoder = Encoder(_CLASSES)
                contents = np.frombuffer(json.dumps(encoder.encode(value)).encode(), np.uint8)
                with atomic_path(self._path(stage), overwrite=True) as temporary:
                    np.savez(temporary, *encoder.arrays, contents=contents)
            self._unwritten = {}
        except OSError as error:
            warn_user(f"The fit goes on without a new checkpoint. {error}")
        # The chains wait meanwhile, so a slow write is repeated less often.
        took = time.monotonic() - start
        self._due = start + took + SECONDS_BETWEEN_WRITES * max(took / 2, 1)
