"""SIMULATED jobs with every kind of series, for the reports to draw. No hardware is behind these numbers."""

import itertools
import math
import random

from support.records import BOUND, CPU, GPU_BUSY, GPU_WATCHED, NEED, READ, WRITE, Subject, drop
from support.site import GIB, MIB
from support.stand_ins import START, row

GPU_MEMORY, GPU_ENERGY, PROGRAM_CPU, NODE_SHARED, RECEIVED, SENT, NODE_ENERGY = 11, 12, 28, 33, 37, 38, 39
GAUGES = {NEED, BOUND, GPU_MEMORY}


def sampled(subject, start, seconds, levels, *, every=10, missing=range(0), per_chunk=60, **facts):
    """levels(t) maps columns to a gauge's value or a counter's rise a second. No sample is in `missing`."""
    times = range(0, seconds + 1, every)
    rows = [levels(t) for t in times]
    columns = {}
    for key in rows[0]:
        if (key[0] if isinstance(key, tuple) else key) in GAUGES:
            columns[key] = [round(each[key]) for each in rows]
        else:
            columns[key] = [0, *itertools.accumulate(round(each[key] * every) for each in rows[1:])]
    kept = [i for i, t in enumerate(times) if t not in missing]
    facts["interval_ms"] = every * 1000
    records = [subject.event(start, **facts), subject.event(start + seconds, ended=True, **facts)]
    for first in range(0, len(kept), per_chunk):
        part = kept[first : first + per_chunk]
        values = {key: [column[i] for i in part] for key, column in columns.items()}
        records.append(subject.chunk([start + times[i] for i in part], values))
    return records


def solver(seconds, cores, gpu_loads, seed, pace=1.0, shared=0):
    """Reads its input, then computes, and stops for a checkpoint six times."""
    noise = random.Random(seed)

    def levels(t):
        phase = t / seconds
        reading, saving = phase < 0.05, phase * 6 % 1 > 0.93
        work = (0.15 if reading or saving else noise.uniform(0.9, 0.98)) * pace
        need = GIB * (18 * min(phase / 0.05, 1) + 6 * phase + 5 * saving)
        now = {
            CPU: cores * work * 1e6,
            (PROGRAM_CPU, 0): cores * work * 0.9e6,
            (PROGRAM_CPU, 1): cores * work * 0.1e6,
            NEED: need,
            BOUND: GIB * 30 if phase > 0.1 else need,
            READ: reading * noise.uniform(300, 400) * MIB,
            WRITE: saving * noise.uniform(150, 250) * MIB,
            RECEIVED: work * (800 + 90 * math.sin(phase * 20)) * MIB,
            SENT: work * 600 * MIB,
            NODE_SHARED: shared * 1e6,
            NODE_ENERGY: 90e3 + 160e3 * work,
        }
        for device, load in enumerate(gpu_loads):
            now[GPU_BUSY, device] = load * work * 1e6
            now[GPU_WATCHED, device] = 1e6
            now[GPU_MEMORY, device] = (12 * GIB if load and not reading else 0) + 300 * MIB
            now[GPU_ENERGY, device] = 45e3 + 230e3 * load * work
        return now

    return levels


def simulate(spool, job, nodes, seconds, gpu_loads=(), name="simulated", every=10, odd=None, shared=0, **fields):
    """Spools a job of 16 cores a node, and returns its row for sacct. odd maps a node's number to its pace; the
    last node of several misses a tenth of its samples."""
    gpus, start = len(gpu_loads), fields.pop("start", START)
    for n in range(1, nodes + 1):
        levels = solver(seconds, 16, gpu_loads, n, (odd or {}).get(n, 1), shared)
        missing = range(seconds * 55 // 100, seconds * 65 // 100) if 1 < nodes == n else range(0)
        addresses = ",".join(f"0000:{0x3B + 16 * i:02x}:00.0" for i in range(gpus))
        facts = {"gpus": gpus, "gpu_addresses": addresses, "gpu_type": "v100"} if gpus else {}
        subject = Subject(job, f"node{n:03}")
        facts["programs"] = "solver,python3"
        drop(spool, sampled(subject, start, seconds, levels, every=every, missing=missing, **facts))
    hosts = {"NodeList": f"node[001-{nodes:03}]", "NNodes": nodes}
    tres = f"mem={nodes * 96}G" + (f",gres/gpu={nodes * gpus}" if gpus else "")
    return row(job, start, seconds=seconds, cpus=16 * nodes, tres=tres, JobName=name, **hosts, **fields)


def simulate_array(spool, job, tasks):
    """Every thirteenth task fails early."""
    noise, rows = random.Random(job), []
    for task in range(1, tasks + 1):
        failed = task % 13 == 0
        seconds, host = 120 if failed else noise.randrange(900, 1800, 10), f"node{task:03}"
        use = {"busy_cores": noise.uniform(3, 3.9), "need": round(GIB * noise.uniform(1, 2.5))}
        drop(spool, Subject(job + task, host).steady(START, seconds, **use))
        outcome = {"State": "FAILED", "ExitCode": "1:0"} if failed else {}
        names = {"JobID": f"{job}_{task}", "JobName": "simulated sweep", "NodeList": host}
        rows.append(row(job + task, seconds=seconds, cpus=4, tres="mem=16G", **names, **outcome))
    return rows
