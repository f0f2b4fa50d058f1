"""Fills in run.sh, which runs an exported folder with CmdStan alone."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from pybnp.fit.handover import Start
from pybnp.inference.stan.sampler import MAX_STEPS, TUNING


def run_script(start: Start, cmdstan: Path | None) -> str:
    """The text of run.sh. None of it is from the user."""
    replaced = {"num_samples": '"num_samples=$draws"', "refresh": "refresh=50"}
    if start.tuning:
        replaced |= {"stepsize": '"stepsize=$step"', "int_time": '"int_time=$duration"'}

    def command(name: str, arguments: Sequence[str], changes: Mapping[str, str]) -> str:
        words = (changes.get(word.partition("=")[0], shlex.quote(word)) for word in arguments)
        return f'        {name}) exec "./$program" {" ".join(words)} ;;'

    commands = [command(*run, {}) for run in start.tuning.items()]
    commands += [command(*run, replaced) for run in start.arguments.items()]
    values = {
        "PROGRAM": shlex.quote(Path(start.program).stem),
        "CHAINS": shlex.quote(" ".join(start.arguments)),
        "TUNING": shlex.quote(" ".join(start.tuning)),
        "SUFFIX": TUNING,
        "DURATION": repr(start.duration),
        "STEPS": str(MAX_STEPS),
        "DRAWS": str(int(start.draws)),
        "CMDSTAN": shlex.quote(str(cmdstan or "")),
        "COMMANDS": "\n".join(commands),
    }
    template = Path(__file__).with_name("run.sh").read_text("utf-8")
    return re.sub(r"@([A-Z]+)@", lambda slot: values[slot[1]], template)
