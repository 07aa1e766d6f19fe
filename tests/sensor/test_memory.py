import subprocess
import sys

import pytest

SCRIPT = """
import re
import numba
from facewire_sensor.memory import release_memory, initialise_jit

def get_file_rss_kb():
    return int(re.search(r"RssFile:\\s*(\\d+)", open("/proc/self/status").read())[1])

initialise_jit()
before = get_file_rss_kb()
print(numba.njit(lambda x: 2 * x)(21))
grown = get_file_rss_kb()
release_memory()
print(grown - before, grown - get_file_rss_kb())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its mappings")
def test_llvm_pages_are_released_and_reloaded_on_demand():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout
    answer, read_back_kb, released_kb = map(int, output.split())
    assert answer == 42
    assert released_kb > read_back_kb / 2 > 2000
