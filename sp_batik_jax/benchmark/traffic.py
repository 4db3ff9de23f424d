"""What a compiled program launches, and how much memory each launch reads and writes."""

import re
from collections.abc import Iterator

import numpy as np

_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(?:,|$)", re.MULTILINE)
_ONLY_NAMES = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"}


def _bytes(shapes: str) -> int:
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shapes)
    return sum(int(bits or 8) * int(np.prod([int(n) for n in sides.split(",") if n])) // 8 for bits, sides in arrays)


def kernels(program: str) -> Iterator[tuple[str, int]]:
    """Each launch in a compiled program's text, with the size of its operands and results."""
    instructions = _INSTRUCTION.findall(program[program.index("\nENTRY ") :])
    sizes = {name: _bytes(shapes) for name, shapes, _, _ in instructions}
    for name, _, operation, operands in instructions:
        if operation not in _ONLY_NAMES:
            yield name, sizes[name] + sum(sizes[each] for each in re.findall(r"%([\w.-]+)", operands))
