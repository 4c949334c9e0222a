"""dead_mount.py DIRECTORY: a FUSE file system in a private mount namespace. It never answers a write, nor a read of
a file that was opened only for reading, at which it says "holding". After a line on standard input, it answers
nothing at all. The end of standard input, or of this program, releases whoever waits for it."""

import ctypes
import errno
import os
import select
import struct
import sys

CLONE_NEWNS, MS_REC, MS_PRIVATE = 0x20000, 0x4000, 0x40000
LOOKUP, FORGET, GETATTR, OPEN, READ, WRITE, INIT, INTERRUPT = 1, 2, 3, 14, 15, 16, 26, 36
PAGE = 4096
FLAGS_OF_READ = 72  # where a request has those of open(2)


def attributes(node):
    mode = 0o40755 if node == 1 else 0o100666
    return struct.pack("<6Q10I", node, PAGE, *[0] * 7, mode, 1, *[0] * 5)


def answer(operation, unique, node):
    """As in linux/fuse.h. Each look-up finds a new file of one page."""
    return {
        INIT: struct.pack("<4I2HI40x", 7, 31, 0, 0, 0, 0, PAGE),
        LOOKUP: struct.pack("<Q32x", unique) + attributes(unique),
        GETATTR: bytes(16) + attributes(node),
        OPEN: bytes(16),
        READ: bytes(PAGE),
    }.get(operation)


def serve(directory):
    libc = ctypes.CDLL(None, use_errno=True)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    if (
        libc.unshare(CLONE_NEWNS)
        or libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
        or libc.mount(b"dead", directory.encode(), b"fuse", ctypes.c_ulong(0), options.encode())
    ):
        sys.exit(os.strerror(ctypes.get_errno()))
    print("mounted", flush=True)
    while sys.stdin not in select.select([device, sys.stdin], [], [])[0]:
        request = os.read(device, 1 << 20)
        _, operation, unique, node = struct.unpack_from("<2I2Q", request)
        if operation == READ and not request[FLAGS_OF_READ] & os.O_RDWR:
            print("holding", flush=True)
        elif operation not in (WRITE, FORGET, INTERRUPT):
            body = answer(operation, unique, node) or b""
            os.write(device, struct.pack("<IiQ", 16 + len(body), 0 if body else -errno.ENOSYS, unique) + body)
    sys.stdin.read()


if __name__ == "__main__":
    serve(sys.argv[1])
