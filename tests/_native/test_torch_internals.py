import re
from pathlib import Path

import qkzoo
from qkzoo._native import torch_internals

PRIVATE = re.compile(r"\btorch(\.\w+)*\._[A-Za-z]|from torch[\w.]* import (.*, )?_")


def test_no_other_module_uses_a_private_name_of_torch():
    files = Path(qkzoo.__file__).parent.rglob("*.py")
    users = [file for file in files if PRIVATE.search(file.read_text())]
    assert users == [Path(torch_internals.__file__)]
