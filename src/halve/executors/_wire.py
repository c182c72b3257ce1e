"""The messages between a run and one of its worker processes: a header, then so many bytes.

The run sends SETUP and PAYLOAD, and gets READY or BROKEN. After that, each CALL gets a REPLY.
STDOUT and STDERR may come at any time.
"""

import struct

HEADER = struct.Struct("<BQ")
SETUP, PAYLOAD, READY, BROKEN, CALL, REPLY, STDOUT, STDERR = range(8)


def framed(kind: int, body: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(body)) + body
