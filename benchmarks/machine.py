"""What a result was measured on."""

import os
import platform
import re
from pathlib import Path

_CPUS = Path("/proc/cpuinfo")
_PINS = Path(__file__).with_name("rivals") / "peers/constraints.txt"


def describe() -> dict[str, object]:
    named = re.search(r"model name\s*: (.+)", _CPUS.read_text()) if _CPUS.exists() else None
    return {
        "processor": named[1] if named else platform.machine(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        "peers": dict(re.findall(r"^(apache-burr|dbos|langgraph)==(\S+)", _PINS.read_text(), re.MULTILINE)),
    }
