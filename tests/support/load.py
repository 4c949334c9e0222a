"""Large jobs and badly behaved clients, for the tests and the benchmark of `jobtally serve`."""

import re
import socket
from contextlib import suppress
from pathlib import Path

from support.crowd import Crowd, write_sacct
from support.stand_ins import START

FIRST_ID = 900_000_000  # above those of any made-up history


def import_array(site, tasks, user, job=FIRST_ID):
    """Stores an array on the cluster "big", whose tasks take the raw ids from `job` on. Returns its path."""
    crowd = Crowd(job, 1)
    same = {"User": user, "Account": "arrays", "Submit": START, "JobName": "sweep"}
    runs = (crowd.run(job + task, START + task) | same | {"JobID": f"{job}_{task}"} for task in range(tasks))
    site.call("import", write_sacct(site.folder / "array.txt", runs))
    return f"/api/v1/jobs/big/{job}"


def send_request(server, path, token):
    """Returns a socket with a small buffer, from which nothing of the reply has been read."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(120)
    client.connect(server.address)
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
    return client


def read_status(client):
    return int(client.recv(len("HTTP/1.1 200"), socket.MSG_WAITALL).split()[1])


def memory(server, key):
    """In bytes. The key is VmHWM for the peak, or VmRSS."""
    status = Path(f"/proc/{server.daemon.process.pid}/status").read_text()
    return int(re.search(rf"{key}:\s+(\d+)", status)[1]) << 10


def reply_files(server):
    count = 0
    for descriptor in Path(f"/proc/{server.daemon.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += "jobtally-reply" in descriptor.readlink().name
    return count
