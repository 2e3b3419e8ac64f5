"""Which calls are for training, tuning and testing."""

import re
from collections.abc import Iterable
from pathlib import Path

from rescoring.errors import InputError
from rescoring.files import read_text

# Every call of `dev` and `test` has word times and a recognizer's output.
# `acts_dev` and `acts_test` are the usual sets of papers on dialog acts.
HELD_OUT = {
    "dev": """
        4519 4548 4565 4572 4608 4611 4617 4618 4619 4626 4628 4633 4642 4646 4649 4659 4679 4682
        4688 4691 4697 4698 4707 4720 4725 4728 4733 4736 4765 4784 4785 4792 4796 4801 4812 4826
        4830 4831 4834 4858 4859 4868 4876 4877 4880 4886 4890 4902 4908 4928 4936
    """,
    "test": """
        4004 4008 4013 4019 4022 4026 4028 4032 4033 4036 4038 4048 4049 4050 4051 4055 4056 4060
        4064 4071 4072 4074 4077 4079 4080 4082 4090 4092 4096 4099 4101 4104 4108 4109 4113 4114
        4127 4129 4130 4133 4137 4138 4148 4149 4150 4151 4152 4153
    """,
    "acts_dev": """
        2347 2505 2567 2702 2733 3035 3129 3469 3520 3924 3936 3968 4002 4102 4157 4167 4179 4384
        4622 4643 4771
    """,
    "acts_test": """
        2121 2131 2151 2229 2335 2434 2441 2461 2503 2632 2724 2752 2753 2836 2838 3528 3756 3942
        3994
    """,
}


def split_calls(folder: Path, available: Iterable[str]) -> dict[str, list[str]]:
    """The call numbers of each split; `<folder>/<split>.txt`, if there is one, has the last word.

    By default `train` is every available call. A held-out call is never in it.
    """
    defaults = {"train": list(available)} | {name: HELD_OUT[name].split() for name in HELD_OUT}
    splits = {}
    for name, default in defaults.items():
        path = folder / f"{name}.txt"
        splits[name] = set(_read_list(path) if path.exists() else default)
    splits["train"].difference_update(*(splits[name] for name in HELD_OUT))
    return {name: sorted(calls) for name, calls in splits.items()}


def _read_list(path: Path) -> list[str]:
    calls = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        for entry in line.partition("#")[0].replace(",", " ").split():
            match = re.fullmatch(r"(?:sw)?0?(\d{4})", entry.lower())
            if not match:
                raise InputError(
                    f'{path}:{number}: "{entry}" is not a call; list numbers such as 2005'
                )
            calls.append(match[1])
    return calls
