"""Spool files from a seed, for finding costly ones. Checksums are valid, and counts are drawn by their logarithm,
so that a file is often extreme in two or three ways at once."""

import itertools
import random
import struct

from support.costly_files import START, own
from support.records import NODE_ENERGY, signed, varint

DAY = 86400
LAST_TIME = 2**43 // 1000 + DAY  # a little later than a record may be
TEXTS = "name", "steps", "programs", "gpu_addresses", "gpu_type", "cpuset", "scheduler", "user", "account"
NUMBERS = "cpus", "cores", "node_cpus", "gpus", "interval_ms", "rank", "exit_code", "exit_signal", "uid"
SIZES = "memory_limit_bytes", "gpu_memory_bytes", "cpu_quota_ppm"
FLAGS = "ended", "joins", "exact", "io_partial", "gpu_shares_memory"


class Draw(random.Random):
    def count(self, most):
        """From 1 to most, and often one of those two."""
        return self.choice([1, most, *(round(most ** self.random()) for _ in range(3))])

    def some(self, choices, chance):
        return [choice for choice in choices if self.random() < chance]


def chunk_bodies(draw):
    """A function from a record's number to its body, and the seconds that each covers."""
    samples = draw.count(32768)
    columns = draw.count(min(32768 // samples, 4096))
    spacing_ms = draw.count(min(400 * DAY * 1000, 2**42 // samples))
    head = varint(samples) + (signed(spacing_ms) + bytes(samples - 2) if samples > 1 else b"")
    changes = draw.choice([None, [1], [9, -9], [draw.count(2**40) for _ in range(97)]])
    values = b"\x00" + varint(draw.count(2**60))
    if changes:
        steps = itertools.islice(itertools.cycle(list(map(signed, changes))), samples - 1)
        values = b"\x01\x01\x09" + b"".join(steps)
    metrics = draw.sample(range(1, NODE_ENERGY + 3), draw.count(NODE_ENERGY))
    moves, repeats = draw.random() < 0.3, draw.random() < 0.1

    def body(number):
        places = (0 if repeats else c + number * columns for c in range(columns))
        ids = (varint(metrics[at % len(metrics)]) + varint(at // len(metrics) % 65536) for at in places)
        return head + values.join(ids) + values

    first = body(0)
    return body if moves else lambda number: first, samples * spacing_ms / 1000


def text(draw, key):
    if key == "cpuset":
        return ",".join([draw.choice(["0-8191", "0", "1-65535", "0-4000000000"])] * draw.count(20_000))
    length = draw.count(400_000 if key not in ("user", "account") else 256)
    letter = draw.choice('aé"\x01<')
    names = (f"{i}@".rjust(length, letter) for i in range(draw.count(max(200_000 // (length + 6), 1))))
    return ",".join(names)[:256] if key in ("user", "account") else ",".join(names)


def event_facts(draw):
    """A function from a record's number to its facts."""
    facts = {key: text(draw, key) for key in draw.some(TEXTS, 0.12)}
    facts |= {key: draw.count(65536) for key in draw.some(NUMBERS, 0.4)}
    facts |= {key: draw.count(2**35) for key in draw.some(SIZES, 0.3)}
    facts |= dict.fromkeys(draw.some(FLAGS, 0.5), True)
    varies = draw.random() < 0.5
    if not varies:
        return lambda number: facts
    return lambda number: {
        key: value.replace("@", f"x{number}") if isinstance(value, str) else number if key == "rank" else value
        for key, value in facts.items()
    }


def maker(draw):
    """A function that makes one record, or damage, and the seconds that it covers."""
    kind = draw.choices(["chunk", "event", "heads", "damaged"], [8, 8, 1, 1])[0]
    if kind == "event":
        facts = event_facts(draw)
        return lambda subject, at, number: subject.event(at, **facts(number)), draw.count(4000 * DAY)
    if kind == "heads":
        head = b"\xf7JTR" + struct.pack("<BI", draw.choice([1, 1, 2]), draw.count(600_000))
        return lambda subject, at, number: head, 0
    body, seconds = chunk_bodies(draw)
    end = -1 if kind == "damaged" else None
    return lambda subject, at, number: subject.record(1, at, body(number)[:end]), seconds


def records_of_step(draw, most_bytes):
    """A few kinds of record in turn, repeated while the job, host, token and time move on."""
    makers = [maker(draw) for _ in range(draw.choice([1, 2, 2, 3]))]
    every = {what: draw.count(1000) for what in draw.some(["job", "host", "token"], 0.35)}
    start = draw.choice([START, START, START, 1, draw.count(LAST_TIME)])
    stride = draw.choice([0, 0.001, 1, DAY, *(seconds for _, seconds in makers), -makers[0][1]])
    padding, size = draw.choice([0, 0, 0, 60]), 0
    for number in itertools.count():
        job, host, token = (number // every[what] if what in every else 0 for what in ("job", "host", "token"))
        subject = own(f"j{job}", f"n{host:0{padding}}", token)
        at = start + number * stride
        for place, (make, _) in enumerate(makers):
            record = make(subject, (at + place * makers[0][1]) % LAST_TIME, number)
            size += len(record)
            yield record
        if size >= most_bytes:
            return


def files_of(seed, most_bytes):
    """The last record ends the first job, so that it is derived at once."""
    draw = Draw(seed)
    steps = draw.choice([1, 1, 2, 3])
    sizes = [most_bytes // steps // draw.choice([1, 1, 4, 30]) for _ in range(steps)]
    records = [record for size in sizes for record in records_of_step(draw, size)]
    records.append(own("j0", "n0", 0).event(START + 60, ended=True))
    each = draw.choice([len(records), len(records), max(draw.count(len(records)), len(records) // 5000)])
    return [b"".join(records[first : first + each]) for first in range(0, len(records), each)]
