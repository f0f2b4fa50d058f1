"""Installs a conda-forge package: `python conda_script.py SPECIFICATION PREFIX DOWNLOADS`.

It runs as a child process, where it can be killed and has an event loop of its own even under
Jupyter. It imports nothing from pybnp. PYBNP_CONDA_MIRROR may hold a mirror's address.
"""

import asyncio
import os
import sys
from pathlib import Path

_RETRIES = 4


async def _install(specification: str, prefix: Path, downloads: Path) -> None:
    from rattler import Client, Gateway, VirtualPackage, install, solve

    # A bare gateway gives up at the first error.
    client = Client.default_client(max_retries=_RETRIES)
    records = await solve(
        [os.environ.get("PYBNP_CONDA_MIRROR") or "conda-forge"],
        [specification],
        gateway=Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records, prefix, cache_dir=downloads / "packages", client=client, show_progress=False
    )


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    # Skip the interpreter's shutdown, which rattler's native threads would race with.
    os._exit(status)
