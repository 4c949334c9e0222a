"""Records written from docs/internals/formats.md alone, so that the tests do not lean on the product's own
encoder."""

import itertools
import json
import struct
import zlib

CPU, NEED, CACHE, BOUND, READ, WRITE, SYSCALL_READ, SYSCALL_WRITE, GPU_BUSY, GPU_WATCHED = range(1, 11)
GPU_MEMORY, GPU_ENERGY, CPU_SYSTEM, CPU_THROTTLED, CPU_PRESSURE, MEMORY_PRESSURE, IO_PRESSURE = range(11, 18)
SWAP, OOM_KILLS, THREADS_READY, THREADS_BLOCKED, READ_CALLS, WRITE_CALLS, THREAD_CPU = range(18, 25)
STEP_CPU, STEP_MEMORY_PEAK, STEP_OOM_KILLS, PROGRAM_CPU = range(25, 29)
GPU_MEMORY_BUSY, GPU_SM_ACTIVE, GPU_OCCUPANCY, GPU_THROTTLED = range(29, 33)
NODE_SHARED, FS_READ, FS_WRITE, FS_METADATA, RECEIVED, SENT, NODE_ENERGY = range(33, 40)
_file_numbers = itertools.count()


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def signed(value):
    return varint(value * 2 if value >= 0 else -value * 2 - 1)


def differences(values):
    return [later - earlier for earlier, later in itertools.pairwise(values)]


def envelope(payload, version=1):
    head = b"\xf7JTR" + struct.pack("<BI", version, len(payload)) + payload
    return head + struct.pack("<I", zlib.crc32(head))


class Subject:
    """Times are seconds since 1970."""

    def __init__(self, job, host, cluster="lab", token=1, own=False):
        names = b"".join(varint(len(name)) + name.encode() for name in (cluster, str(job), host))
        self.about = bytes([own]) + names + struct.pack("<Q", token)

    def record(self, kind, at, body):
        return envelope(bytes([kind]) + self.about + varint(round(at * 1000)) + body)

    def event(self, at, **facts):
        return self.record(2, at, json.dumps(facts).encode())

    def chunk(self, times, columns):
        """columns maps a metric, or (metric, device), to one value per time."""
        steps = differences([round(time * 1000) for time in times])
        body = varint(len(times)) + b"".join(map(signed, differences([0, *steps])))
        for key, values in columns.items():
            metric, device = key if isinstance(key, tuple) else (key, 0)
            body += varint(metric) + varint(device) + b"\x01" + varint(1) + varint(values[0])
            body += b"".join(map(signed, differences(values)))
        return self.record(1, times[0], body)

    def steady(
        self, start, seconds, busy_cores=1.0, need=0, gpu_loads=(), ended=True, rates=None, levels=None, **facts
    ):
        """A job that is sampled every 10 s and shipped every 30 s, as a list of records.

        rates gives further counters their rise per second, and levels gives gauges their value.
        """
        offsets = [*range(0, seconds, 10), seconds]
        records = [self.event(start, **facts)]
        for first in range(0, len(offsets), 3):
            part = offsets[first : first + 3]
            columns = {CPU: [round(t * busy_cores * 1e6) for t in part], NEED: [need] * len(part)}
            columns[BOUND] = columns[NEED]
            for device, load in enumerate(gpu_loads):
                columns[GPU_BUSY, device] = [round(t * load * 1e6) for t in part]
                columns[GPU_WATCHED, device] = [t * 10**6 for t in part]
            columns |= {key: [round(t * rate) for t in part] for key, rate in (rates or {}).items()}
            columns |= {key: [level] * len(part) for key, level in (levels or {}).items()}
            records.append(self.chunk([start + t for t in part], columns))
        return records + ([self.event(start + seconds, ended=True, **facts)] if ended else [])


def drop(folder, records):
    """Puts records in a spool as one file."""
    path = folder / f"{next(_file_numbers):09}.jtr"
    draft = folder / ".draft"
    draft.write_bytes(b"".join(records))
    return draft.rename(path)
