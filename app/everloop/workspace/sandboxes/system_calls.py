"""The seccomp filter of a sandbox, which refuses only `fallocate`.

That call can take all of a volume's free space before the disk cap is next measured, and the limit on a file's size
does not always apply to it. Many file systems lack it, so programs already know to write their files without it.
"""

import errno
import os
import struct

# Each key is an AUDIT_ARCH constant of linux/audit.h: x86-64, i386 and AArch64.
_FALLOCATE = {0xC000003E: 285, 0x40000003: 324, 0xC00000B7: 47}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_FAIL, _ALLOW = 0x00050000, 0x7FFF0000


def open_filter() -> int:
    """Return a descriptor from which bubblewrap can read the filter, as classic BPF. The caller closes it."""
    # An instruction is an operation, how many instructions to skip if it is true and if it is false, and a value.
    program: list[tuple[int, int, int, int]] = []
    for architecture, number in _FALLOCATE.items():
        program += [
            (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
            (_JUMP_IF_EQUAL, 0, 3, architecture),
            (_LOAD, 0, 0, _NUMBER_OFFSET),
            (_JUMP_IF_EQUAL, 0, 1, number),
            (_RETURN, 0, 0, _FAIL | errno.EOPNOTSUPP),
        ]
    program.append((_RETURN, 0, 0, _ALLOW))
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(b"".join(struct.pack("=HBBI", *instruction) for instruction in program))
    return reading
