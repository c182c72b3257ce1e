"""The messages between a run and one of its worker processes: a header, then so many bytes.

The run sends SETUP and PAYLOAD, and gets READY or BROKEN. After that, each CALL gets a REPLY.
A STEPPED call may be answered by PAUSED instead, and then waits for its next TARGET.
REPORT, STDOUT and STDERR may come at any time.
"""

import struct

HEADER = struct.Struct("<BQ")
SETUP, PAYLOAD, READY, BROKEN, CALL, STEPPED, PAUSED, TARGET, REPLY, REPORT, STDOUT, STDERR = range(12)


def framed(kind: int, body: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(body)) + body
