"""Seeded fuzzing of the parsers. FUZZ=N multiplies the iterations; FUZZ_SEED sets the seed."""

import faulthandler
import os
import random
import resource
import sys
from pathlib import Path

import pytest

#: Safety limits against hangs and memory exhaustion, not performance assertions.
INPUT_TIMEOUT_SECONDS = 60
MAX_EXTRA_BYTES = 3 * 2**30


@pytest.fixture(autouse=True)
def _memory_limit():
    limits, statm = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if statm.exists() and limits[0] == resource.RLIM_INFINITY:
        used_bytes = int(statm.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + MAX_EXTRA_BYTES, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.fixture
def fuzz():
    """A function that calls `run_case` on `count` generated inputs and returns the result set."""

    def run_fuzzer(count, generate_input, run_case):
        rng = random.Random(os.environ.get("FUZZ_SEED", "0"))
        outcomes, crashes = set(), {}
        for _ in range(count * int(os.environ.get("FUZZ", 1))):
            case = generate_input(rng)
            faulthandler.dump_traceback_later(INPUT_TIMEOUT_SECONDS, exit=True, file=sys.__stderr__)
            try:
                outcomes.add(run_case(case))
            except Exception as error:
                frame = pytest.ExceptionInfo.from_current().traceback[-1]
                location = f"{type(error).__name__} at {frame.path}:{frame.lineno + 1}"
                report = f"{location}: {error!s:.300}\n  from {case!r:.1500}"
                crashes[location] = min(crashes.get(location, report), report, key=len)
            finally:
                faulthandler.cancel_dump_traceback_later()
        if crashes:
            pytest.fail("\n".join(crashes.values()), pytrace=False)
        return outcomes

    return run_fuzzer
