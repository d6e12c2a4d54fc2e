import os
import subprocess
import sys
from pathlib import Path

import stateward

SDK = str(Path(stateward.__file__).parents[1])


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_sdk_loads_no_server_library():
    code = "import sys, stateward.testing, stateward._cli; print({'django', 'celery', 'psycopg'} & sys.modules.keys())"
    assert python("-c", code).stdout == "set()\n"


def test_good_uses_pass_mypy_strict_and_wrong_ones_do_not(pytestconfig):
    uses = Path(__file__).parent / "authoring" / "typed_uses.py"
    cache = pytestconfig.cache.mkdir("mypy")
    # No configuration, as in a user's project. --strict reports an ignore that was not needed.
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={cache}"]
    checked = python("-m", "mypy", *options, str(uses), MYPYPATH=SDK)
    assert checked.returncode == 0, checked.stdout
