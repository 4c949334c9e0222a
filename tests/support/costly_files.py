"""Spool files that a user could write to make ingest work hard. Each function gives a list of files, as bytes."""

import struct

from support.records import CACHE, CPU, GPU_MEMORY, NEED, NODE_SHARED, SENT, THREAD_CPU, Subject, signed, varint

START = 1773129600
MIB = 1 << 20


def own(job="big", host="n1", token=1):
    return Subject(job, host, cluster="local", token=token, own=True)


def chunk(subject, at, samples, columns, spacing_ms=1000, rising=False):
    """A chunk of evenly spaced samples, whose columns are constant or rise by one."""
    body = varint(samples) + (signed(spacing_ms) + bytes(samples - 2) if samples > 1 else b"")
    values = b"\x01\x01\x01" + signed(1) * (samples - 1) if rising else b"\x00\x01"
    body += b"".join(varint(metric) + varint(device) + values for metric, device in columns)
    return subject.record(1, at, body)


def between_events(subject, chunks, seconds, **facts):
    facts = {"cpus": 2, "cores": 2} | facts
    last = subject.event(START + seconds, ended=True, exit_code=0, **facts)
    return subject.event(START, **facts) + b"".join(chunks) + last


def records_in(file):
    at = 0
    while at < len(file):
        size = 13 + struct.unpack_from("<I", file, at + 5)[0]
        yield file[at : at + size]
        at += size


def constant_columns(chunks=5000, subject=None, spacing_ms=1000):
    """Each kilobyte holds 32,761 values."""
    subject = subject or own()
    columns = [(CPU, 0), *((THREAD_CPU, device) for device in range(180))]
    length = 181 * spacing_ms / 1000
    records = (chunk(subject, START + i * length, 181, columns, spacing_ms) for i in range(chunks))
    return [between_events(subject, records, chunks * length)]


def many_hosts(hosts=100_000):
    return [b"".join(own(host=f"n{i}").event(START, ended=True) for i in range(hosts))]


def many_tokens(tokens=100_000):
    return [b"".join(own(token=i).event(START + i, ended=True) for i in range(tokens))]


def false_heads(size=2 * MIB):
    return [(b"\xf7JTR" + struct.pack("<BI", 1, 508 << 10)) * (size // 9)]


def good_and_bad_records(pairs=200_000):
    return [b"".join(own().event(START + i) + b"%d" % i for i in range(pairs))]


def many_jobs(jobs=100_000):
    return [b"".join(own(job=i).event(START, ended=True, cpus=1) for i in range(jobs))]


def many_long_jobs(jobs=2000):
    """Each has a row of usage for every day of ten years."""
    return [b"".join(between_events(own(job=i), [], 3650 * 86400) for i in range(jobs))]


def many_files(files=50_000):
    return [own(job=i).event(START, ended=True, cpus=1) for i in range(files)]


def many_events(events=500_000):
    return [b"".join(own().event(START + i, cpus=1) for i in range(events)) + own().event(START, ended=True)]


def many_columns(chunks=16):
    """They come in falling order."""
    devices = range(65535, -1, -1)
    columns = [[(THREAD_CPU, device) for device in devices[i * 4096 : (i + 1) * 4096]] for i in range(chunks)]
    return [between_events(own(), (chunk(own(), START, 1, some) for some in columns), 1)]


def sparse_columns(jobs=200):
    """Each job has one long column, and thousands that have one sample."""
    columns = [(THREAD_CPU, device) for device in range(3000)]
    pairs = (chunk(own(i), START, 8000, [(CPU, 0)]) + chunk(own(i), START + 8000, 1, columns) for i in range(jobs))
    return [b"".join(pairs)]


def many_gpus(hosts=2000):
    addresses = ",".join("a" * 64)
    return [
        b"".join(
            between_events(own(host=f"n{i}"), [], 9, joins=True, gpu_addresses=addresses) for i in range(hosts)
        )
    ]


def many_windows(chunks=40):
    """Every sample belongs in another segment."""
    records = (chunk(own(), START + i / 1000, 32768, [(CPU, 0)], 4 * 3600_000) for i in range(chunks))
    return [between_events(own(), records, 1)]


def one_job_in_many_files(files=400):
    columns = [(THREAD_CPU, device) for device in range(181)]
    parts = (
        b"".join(chunk(own(), START + (i * 20 + j) * 181, 181, columns) for j in range(20)) for i in range(files)
    )
    return [part + own().event(START + i, ended=True) for i, part in enumerate(parts)]


def shared_at_every_sample(chunks=40):
    columns = [(CPU, 0), (NODE_SHARED, 0), (SENT, 0)]
    records = (chunk(own(), START + i * 10_000, 10_000, columns, rising=True) for i in range(chunks))
    return [between_events(own(), records, chunks * 10_000)]


def within_the_limits(hosts=96, chunks=4, job="big"):
    """As many samples of gauges as a self run may have, no two of them at one instant."""
    columns = [(CPU, 0), (NEED, 0), (CACHE, 0), (GPU_MEMORY, 0), *((THREAD_CPU, device) for device in range(4))]
    files = []
    for number in range(hosts):
        subject = own(job, f"n{number}")
        records = (
            chunk(subject, START + i * 4096 + number / 1000, 4096, columns, rising=True) for i in range(chunks)
        )
        files.append(between_events(subject, records, chunks * 4096, joins=True))
    return [b"".join(files)]


def many_long_runs(jobs=30):
    """Each job is 25 runs of ten years, one after another."""
    runs = (
        own(job, token=i).event(day * 86400, cpus=1, ended=day % 2 == 1)
        for job in range(jobs)
        for i in range(25)
        for day in (i * 3652 + 2, i * 3652 + 3651)
    )
    return [b"".join(runs)]


def all_at_once():
    """Both threads have their largest jobs in hand, while compaction takes its largest steps."""
    files = constant_columns(300, own("constant"), spacing_ms=1) + many_long_jobs(20)
    return files + [within_the_limits(job=f"large{i}")[0] for i in range(3)]


def zeros(size=255 * MIB):
    return [bytes(size)]


KINDS = {
    "constant columns": constant_columns,
    "constant columns in one window": lambda: constant_columns(3800, spacing_ms=1),
    "250 MB of constant columns": lambda: [constant_columns(200_000)[0]],
    "many hosts": many_hosts,
    "many tokens": many_tokens,
    "false heads": false_heads,
    "good and bad records": good_and_bad_records,
    "many jobs": many_jobs,
    "many long jobs": many_long_jobs,
    "many long runs": many_long_runs,
    "many files": many_files,
    "many events": many_events,
    "many columns": many_columns,
    "sparse columns": sparse_columns,
    "many GPUs": many_gpus,
    "many windows": many_windows,
    "one job in many files": one_job_in_many_files,
    "shared at every sample": shared_at_every_sample,
    "within the limits": within_the_limits,
    "all at once": all_at_once,
    "zeros": zeros,
}
