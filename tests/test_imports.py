"""What is not used is not imported.

One new interpreter uses the features in turn, and each must be the first to load its modules. So a module
that is renamed fails here, as one that is loaded too early does.
"""

import json

from support import manifests
from support.commands import python, tessgen

PROGRAM = """
import json, sys
import numpy as np

class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

frame, loaded = np.zeros((1, 256, 256, 3), np.float32), []
for statement in sys.argv[1:]:
    before = set(sys.modules)
    exec(statement)
    loaded.append(sorted(set(sys.modules) - before))
print(json.dumps(loaded))
"""

FIRST_LOADED_BY = {
    "import net; net.pre(frame); net.post(bytes(16))": {"tessrun"},
    "net.pre(Exporter(frame))": {"tessrun.arrays.dlpack"},
    "assert net.check('net_mpk.json')": {"tessrun.files", "tarfile"},
    "from tessrun.ev74 import Model": {"tessrun.ev74"},
    "import tessgen": {"tessgen", "jinja2"},
    "from tessgen.cli import main": {"tessgen.cli"},
    "assert main(['explain', 'net_mpk.json']) == 0": {"tessgen.tools"},
    "assert main(['explain', 'net_mpk.json', 'image', '--html', 'net.html']) == 0": {"pygments"},
}


def test_each_feature_is_loaded_by_its_first_use(tmp_path):
    b = manifests.Builder()
    (head,) = b.mla([b.quantize(b.input("image", (1, 256, 256, 3)))], [b.edge("head", (1, 16), "int8")])
    path = manifests.written(tmp_path, b.finish(b.dequantize(head)), "net_mpk.json")
    assert tessgen("build", path, "-o", tmp_path, "--target", "portable") == 0
    loaded = json.loads(python(PROGRAM, *FIRST_LOADED_BY, cwd=tmp_path).stdout.splitlines()[-1])
    steps = zip(FIRST_LOADED_BY, loaded, strict=True)
    first_use = {module: statement for statement, modules in steps for module in modules}
    expected = {module: statement for statement, modules in FIRST_LOADED_BY.items() for module in modules}
    assert {module: first_use.get(module) for module in expected} == expected
