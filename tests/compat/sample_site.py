"""The input files and the history of the site that a set is made from. All jobs are SIMULATED, except those in
recorded/, which Slurm 22.05.8 ran in the test lab.

The cluster "lab" has the few jobs whose figures test_compat.py works out by arithmetic. "sim" has a job for each
finding and state. Each reader has a cluster of its own, so that no source hides another's mistake.
"""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

from support import records as r
from support.records import Subject, envelope
from support.scenes import solver
from support.site import GIB, MIB
from support.stand_ins import START, epoch, row

HOUR = 3600
DAY = 24 * HOUR
DECEMBER = epoch("2026-12-01T06:00:00+00:00")
RUNNING_SINCE = epoch("2026-12-28T11:00:00+00:00")
LATER_METRIC = 4000
LATER_RECORD = envelope(b"\x01 of a later release", version=200)
GAUGES = {r.NEED, r.CACHE, r.BOUND, r.GPU_MEMORY, r.SWAP, r.THREADS_READY, r.THREADS_BLOCKED, r.STEP_MEMORY_PEAK}

SETTINGS = """\
findings_after = 20s
[finding low_cpu]
below = 60%
link = https://docs.example.org/using-cores
[finding idle_gpu]
link = https://docs.example.org/gpus?a=1&b=2
"""
RATES = """\
[class apu]
match_hosts = apu[1-2]
threads_per_core = 2
weight = 2
[class gpu]
match_hosts = g[1-8]
cores = 16
gpus = 4
memory = 128G
basis = dominant
gpu_weight = {gpu_weight}
free_states = NODE_FAIL
[class whole]
match_partitions = whole
cores = 32
basis = node
weight = 0.75
[class cpu]
match_hosts = c[1-8]
cores = 16
threads_per_core = 1
[class walltime]
cluster = pbs
match_partitions = long
elapsed = walltime
"""
ASSOCIATIONS = """\
Account|Par Name|User
science||
biology|science|
biology||bob
climate|science|
climate||dmitri
climate||alice
"""


def sacct_text(rows):
    columns = list(dict.fromkeys(column for each in rows for column in each))
    lines = [columns, *([str(each.get(column, "")) for column in columns] for each in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def lab_records():
    """Job 1 lasts over midnight in Berlin on two APU nodes; job 2 has a metric and a key of a later release."""
    records = []
    for host, cores, need in (("apu1", 3, 700), ("apu2", 1, 300)):
        job = Subject(1, host)
        records += job.steady(START + 14 * HOUR, 2 * HOUR, cores, need * MIB, [0.5], cpus=8, cores=4, gpus=1)
    job = Subject(2, "n1")
    records += job.steady(START, HOUR // 2, 1.5, 100 * MIB, cpus=2, later_key=1)
    records.append(job.chunk([START], {r.CPU: [0], LATER_METRIC: [77]}))
    rounded = [1024 * minute**2 for minute in range(29)]  # as a collector ships it, with two exact last values
    counter = job.chunk(range(START, START + HOUR // 2 + 1, 60), {r.SYSCALL_READ: [*rounded, 900_003, 1_000_077]})
    records.insert(len(records) // 2, counter)
    return records


def lab_rows():
    apu = {"NodeList": "apu[1-2]", "NNodes": 2, "JobName": "Ångström | 1"}
    return [
        row(1, START + 14 * HOUR, 2 * HOUR, 16, "gres/gpu=2,mem=4096M", **apu),
        row(2, seconds=HOUR // 2, cpus=2, User="bob"),
        row(3, cpus=4, State="REQUEUED", NodeList="n2"),
        row(3, START + 2 * HOUR, cpus=4, NodeList="n2"),
        row(5, seconds=0, User="carol"),  # It is pseudonymised.
        row(4, cpus=1, User="bob", NodeList="n3"),  # It is corrected to 3 CPUs and another account.
    ]


def own_records():
    """A self run of one process, and one of two unequal ranks."""
    records = Subject("mine", "n1", "local", own=True).steady(
        START, HOUR // 4, 2, cpus=4, exit_code=0, name="own run"
    )
    for rank, cores in enumerate((1, 0.2)):
        facts = {"cpus": 2, "cores": 2, "cpuset": "0-1", "rank": rank, "joins": True, "exit_code": rank}
        subject = Subject("ranks", "n1", "local", token=rank + 1, own=True)
        records += subject.steady(DECEMBER, 120, cores, GIB, name="mpi", **facts)
    return records


def sampled(subject, start, seconds, levels, ended=True, missing=range(0), **facts):
    """levels(t) maps columns to a gauge's value, or to a counter's rise in a second. There is a sample a minute."""
    times = range(0, seconds + 1, 60)
    columns = {}
    for time in times:
        for key, level in levels(time).items():
            column = columns.setdefault(key, [])
            if (key[0] if isinstance(key, tuple) else key) in GAUGES:
                column.append(round(level))
            else:
                column.append(column[-1] + round(level * 60) if column else 0)
    kept = [place for place, time in enumerate(times) if time not in missing]
    values = {key: [column[place] for place in kept] for key, column in columns.items()}
    facts |= {"interval_ms": 60_000, "scheduler": facts.get("scheduler", "slurm")}
    records = [subject.event(start, **facts), subject.chunk([start + times[place] for place in kept], values)]
    return records + [subject.event(start + seconds, ended=True, **facts)] * ended


def use(cores, gib=6, gpus=(), more=None):
    levels = {r.CPU: cores * 1e6, r.NEED: gib * GIB, r.BOUND: gib * GIB, r.READ: 0, r.WRITE: 0}
    for device, load in enumerate(gpus):
        levels |= {(r.GPU_BUSY, device): load * 1e6, (r.GPU_WATCHED, device): 1e6}
        levels |= {(r.GPU_MEMORY, device): load * 8 * GIB, (r.GPU_ENERGY, device): 50e3 + load * 200e3}
    return levels | (more or {})


def every_metric(seed, shared=0):
    checkpoints = solver(1800, 8, (0.9, 0.8), seed, shared=shared)
    more = {r.CACHE: GIB, r.SYSCALL_READ: 5e6, r.SYSCALL_WRITE: 3e6, r.CPU_SYSTEM: 0.3e6, r.CPU_THROTTLED: 1e3}
    more |= {r.CPU_PRESSURE: 2e4, r.MEMORY_PRESSURE: 1e4, r.IO_PRESSURE: 3e4, r.SWAP: 5 * MIB, r.OOM_KILLS: 0}
    more |= {r.THREADS_READY: 7, r.THREADS_BLOCKED: 1, r.READ_CALLS: 120, r.WRITE_CALLS: 45}
    more |= {(r.THREAD_CPU, cpu): 0.7e6 + cpu * 1e4 for cpu in range(8)}
    for device in (0, 1):
        more |= {(r.STEP_CPU, device): 1e5 + 5e6 * device, (r.STEP_MEMORY_PEAK, device): (1 + 20 * device) * GIB}
        more |= {(r.STEP_OOM_KILLS, device): 0, (r.GPU_MEMORY_BUSY, device): 4e5, (r.GPU_SM_ACTIVE, device): 6e5}
        more |= {(r.GPU_OCCUPANCY, device): 3e5, (r.GPU_THROTTLED, device): 2e4}
    for device in (0, 1, 2):
        more |= {(r.FS_READ, device): 1e6 + device, (r.FS_WRITE, device): 2e5, (r.FS_METADATA, device): 9}
    return lambda t: checkpoints(t) | more | {(r.RECEIVED, 1): 1e4, (r.SENT, 1): 2e4}


class Simulation:
    """The cluster "sim". A job starts every 17 hours, and users take turns."""

    PEOPLE = (("alice", "climate"), ("bob", "biology"), ("dmitri", "climate"), ("=eve", "optics"))

    def __init__(self):
        self.records, self.rows = [], []

    def add(self, job, name, nodes, seconds=1800, cpus=8, gib=8, gpus=0, start=None, facts=None, **fields):
        """nodes maps a host to its levels, to a function of time that gives them, or to None for silence."""
        start = start or DECEMBER + len(self.rows) % 37 * 17 * HOUR
        facts = {"cpus": cpus, "cores": cpus, "node_cpus": 16, "memory_limit_bytes": gib * GIB} | (facts or {})
        if gpus:
            addresses = ",".join(f"0000:{0x3B + device:02x}:00.0" for device in range(gpus))
            facts = {
                "gpus": gpus,
                "gpu_addresses": addresses,
                "gpu_type": "v100",
                "gpu_memory_bytes": 16 * GIB,
            } | facts
        for host, levels in nodes.items():
            if levels:
                at = levels if callable(levels) else lambda _, levels=levels: levels
                subject = Subject(job, host, "sim", token=start)
                self.records += sampled(subject, start, seconds, at, fields.get("State") != "RUNNING", **facts)
        user, account = self.PEOPLE[job % 4]
        tres = f"mem={gib * len(nodes)}G" + (f",gres/gpu={gpus * len(nodes)}" if gpus else "")
        about = {"Cluster": "sim", "JobName": name, "User": user, "Account": account, "QOS": "normal"}
        about |= {"NodeList": ",".join(nodes), "NNodes": len(nodes), "TimelimitRaw": 60, "Submit": start - job}
        self.rows.append(row(job, start, seconds, cpus * len(nodes), tres, **about | fields))


def add_findings(sim):
    alone = {r.NODE_SHARED: 0}
    steps = {"steps": "batch,0", "programs": "solver,python3", "cpuset": "0-7", "exact": True}
    sim.add(100, "every metric", {"g1": every_metric(1), "g2": every_metric(2)}, gib=48, gpus=2, facts=steps)
    gap = steps | {"missing": range(600, 900), "io_partial": True}
    sim.add(101, "shared node", {"g1": every_metric(3, shared=1)}, gib=48, gpus=2, facts=gap)
    sim.add(102, "good", {"c1": use(7.8)})
    sim.add(103, "out of memory", {"c1": use(7, 8, more={r.OOM_KILLS: 1 / 600})}, State="OUT_OF_MEMORY")
    apu = {"gpu_type": "mi300a", "gpu_shares_memory": True, "cores": 4}
    sim.add(104, "cpu job on apu", {"apu1": use(4, gpus=[0])}, gpus=1, facts=apu)
    sim.add(105, "stalled", {"c1": lambda t: use(8 * (t < 600))})
    sim.add(106, "idle node", {"c1": use(8), "c2": use(0)})
    sim.add(107, "idle gpu", {"g1": use(2, gpus=[0.9, 0])}, gpus=2)
    sim.add(108, "gpu idle tail", {"g1": lambda t: use(2, gpus=[0.9 * (t < 900)])}, gpus=1)
    sim.add(109, "throttled", {"c1": use(2, more={r.CPU_THROTTLED: 6e5})}, facts={"cpu_quota_ppm": 2_000_000})
    sim.add(110, "oversubscribed", {"c1": use(8, more={r.THREADS_READY: 32})})
    sim.add(111, "metadata", {"c1": use(2, more=alone | {r.FS_METADATA: 5000, r.FS_READ: 10, r.FS_WRITE: 10})})
    sim.add(112, "io bound", {"c1": use(2, more={r.IO_PRESSURE: 6e5, r.READ: 2e8})})
    sim.add(113, "imbalance", {f"c{n}": use(8 if n == 1 else 3) for n in range(1, 7)})
    sim.add(114, "low gpu", {"g1": use(2, gpus=[0.08])}, gpus=1)
    sim.add(115, "serial", {"c1": use(1)})
    sim.add(116, "low cpu", {"c1": use(3)})
    sim.add(117, "memory growth", {"c1": lambda t: use(8, 1 + t / 360)})
    sim.add(118, "memory near limit", {"c1": use(8, 7.6)})
    sim.add(119, "asks too much", {"c1": use(8, 2)}, gib=64, TimelimitRaw=1440)
    sim.add(120, "timeout", {"c1": use(8)}, TimelimitRaw=30, State="TIMEOUT")
    sim.add(121, "apu", {"apu2": use(1, gpus=[0.8])}, gpus=1, facts=apu, Constraints="apu")


def add_shapes(sim):
    # The run that missed its deadline costs 7 hours, on one day.
    sim.add(200, "deadline", {"c3": None}, HOUR, 7, start=DECEMBER + 9 * DAY, State="DEADLINE", ExitCode="1:0")
    states = ("FAILED", "CANCELLED by 0", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "REVOKED", "RESIZING", "SUSPENDED")
    for job, state in enumerate(states, 201):
        ending = {"End": "Unknown"} if state == "SUSPENDED" else {"ExitCode": "2:9"}
        sim.add(job, f'=SUM(1,"{state}")', {"g3" if job == 203 else "c3": use(7)}, 600, State=state, **ending)
    for task, state in enumerate(("COMPLETED", "COMPLETED", "FAILED", "TIMEOUT", "COMPLETED"), 1):
        who = {"JobID": f"305_{task}", "User": "alice", "Account": "climate", "State": state}
        sim.add(300 + task, "sweep", {"c4": use(task, task / 2)}, 300 * task, gib=16, **who)
    for part, gpus in enumerate((0, 1)):
        who = {"JobID": f"400+{part}", "User": "bob", "Account": "biology", "Submit": DECEMBER}
        node = {f"g{4 + part}": use(6, gpus=[0.7] * gpus)}
        sim.add(400 + part, "coupled", node, gpus=gpus, start=DECEMBER + DAY, **who)
    sim.add(500, "requeued", {"c5": use(4)}, 600, State="NODE_FAIL")
    sim.add(500, "requeued", {"c6": use(7, 7)})
    sim.add(501, "first holder of the id", {"c5": None}, start=DECEMBER - 200 * DAY)
    sim.add(501, "second holder of the id", {"c5": None})
    sim.add(502, "over two months", {"w1": None, "c7": None}, 3 * DAY, start=DECEMBER - 2 * DAY, TimelimitRaw=9999)
    sim.add(503, "whole node", {"w1": use(8)}, Partition="whole", Reservation="course")
    for job, nodes in ((600, 1), (604, 2), (608, 4)):
        sim.add(job, "scaling", {f"c{n}": use(7.5) for n in range(1, nodes + 1)}, 300 + 1200 // nodes)
    sim.add(612, "scaling", {"g6": use(2, gpus=[0.9])}, 240, gpus=1)
    for job in (700, 704, 708):
        sim.add(job, "nightly", {"c8": use(7.9, 2)}, 600, gib=64, TimelimitRaw=600)
    sim.add(
        800, "running", {"g7": use(2, gpus=[0]), "g8": None}, 3540, gpus=1, start=RUNNING_SINCE, State="RUNNING"
    )
    container = {"scheduler": "container", "cpus": 4, "cores": 4, "user": "bob", "name": "in a container"}
    sim.records += sampled(Subject("box", "main1", "sim"), DECEMBER, 600, lambda _: use(1), **container)


def pbs_line(time, kind, job, message=""):
    return f"{datetime.fromtimestamp(time, UTC):%m/%d/%Y %H:%M:%S};{kind};{job};{message}\n"


def pbs_log():
    """A sub-job that is suspended, a job that releases a node, one that is rerun, and one of Torque."""
    start = DECEMBER + 3 * DAY

    def about(held, queue="work", start=start):
        who = f"user=ann group=g project=optics jobname=sim queue={queue}"
        return f"{who} ctime={DECEMBER} start={start} {held} Resource_List.walltime=10:00:00"

    def ending(hours, status=0):
        used = "resources_used.cput=03:00:00 resources_used.mem=1048576kb resources_used.walltime=00:50:00"
        return f" end={start + hours * HOUR} Exit_status={status} {used}"

    one = "exec_vnode=(p1:ncpus=6:ngpus=1:mem=8gb)"
    two = one + "+(p2:ncpus=6:ngpus=1:mem=8gb)"
    torque = "exec_host=p3/0-3 exec_gpus=p3-gpu/0+p3-gpu/1 Resource_List.nodes=1:ppn=4"
    lines = [
        (0, "S", "12[3].srv", about(one)),
        (600, "z", "12[3].srv"),
        (1200, "r", "12[3].srv"),
        (HOUR, "E", "12[3].srv", about(one) + ending(1)),
        (HOUR, "E", "12[4].srv", about(one) + ending(1, -29)),
        (0, "S", "13.srv", about(two)),
        (HOUR, "u", "13.srv", about(two)),
        (HOUR, "c", "13.srv", about(one)),
        (3 * HOUR, "e", "13.srv", about(one)),
        (3 * HOUR, "E", "13.srv", about(two) + ending(3)),
        (HOUR, "R", "14.srv", about(one, "long") + ending(1, -11)),
        (4 * HOUR, "E", "14.srv", about(one, "long", start + 2 * HOUR) + ending(4, 271)),
        (2 * HOUR, "E", "15.srv", about(torque) + ending(2)),
    ]
    return "".join(pbs_line(start + offset, *rest) for offset, *rest in lines)


def qstat_json():
    times = {"ctime": 0, "stime": 60, "obittime": 60 + HOUR, "mtime": 60 + HOUR}
    job = {key: datetime.fromtimestamp(DECEMBER + offset, UTC).ctime() for key, offset in times.items()}
    job |= {"Job_Name": "mesh", "Job_Owner": "ann@login1", "job_state": "F", "queue": "work", "project": "optics"}
    job |= {"exec_host": "p1/0*4", "exec_vnode": "(p1:ncpus=4:mem=4gb)", "Exit_status": 0}
    job |= {"resources_used": {"walltime": "01:00:00", "cput": "01:00:00", "mem": "100mb"}}
    return json.dumps(
        {"timestamp": DECEMBER + DAY, "pbs_version": "23.06", "pbs_server": "srv", "Jobs": {"20.srv": job}}
    )


def jobcomp_json():
    job = {"jobid": 30, "cluster": "kafka", "username": "bob", "account": "biology", "partition": "batch"}
    job |= {"@submit": "2026-11-20T07:00:00", "@start": "2026-11-20T08:00:00", "@end": "2026-11-20T10:00:00"}
    job |= {"total_cpus": 6, "total_nodes": 2, "nodes": "k[1-2]", "elapsed": 2 * HOUR, "job_name": "größe"}
    return json.dumps(job | {"state": "FAILED", "exit_code": "3:0", "tres_alloc": "cpu=6,mem=2G,gres/gpu=1"}) + "\n"


def recorded(name, old, new):
    text = gzip.decompress((Path(__file__).parent / "recorded" / f"{name}.gz").read_bytes()).decode()
    assert old in text
    return text.replace(old, new)


def files():
    """Maps each input's name to its text or bytes."""
    sim = Simulation()
    add_findings(sim)
    add_shapes(sim)
    lab = lab_records()
    third = len(lab) // 3  # Each third is left in another stage of storage.
    swf = "1 0 10 100 4 12.5 1000 4 600 2000 1 7 2 -1 1 3 -1 -1\n"
    swf += "2 50 -1 7200 64 -1 -1 64 9000 -1 0 8 2 -1 1 3 -1 -1\n"
    return {
        ".config/jobtally/jobtally.conf": SETTINGS,
        "rates.ini": RATES.format(gpu_weight=1),
        "dearer.ini": RATES.format(gpu_weight=2.5),
        "associations.txt": ASSOCIATIONS,
        "stream-1/0.jtr": b"".join(lab[:third] + sim.records[:9]),
        "stream-2/0.jtr": b"".join(lab[third : 2 * third] + sim.records[9:60]),
        "stream-3/0.jtr": b"".join([*lab[2 * third :], *sim.records[60:], LATER_RECORD]),
        "own.jtr": b"".join(own_records()),
        "lab.txt": sacct_text(lab_rows()),
        "sim.txt": sacct_text(sim.rows),
        "sacct.txt": recorded("sacct.txt", "|lab|", "|text|"),
        "sacct.json": recorded("sacct.json", '"lab"', '"json"'),
        "jobcomp.txt": recorded("jobcomp.txt", "Cluster=lab", "Cluster=jobcomp"),
        "jobcomp.json": jobcomp_json(),
        "pbs.log": pbs_log(),
        "qstat.json": qstat_json(),
        "trace.swf": f"; Version: 2.2\n; UnixStartTime: {DECEMBER - 400 * DAY}\n{swf}",
        "headless.txt": "40|ann|2026-10-25T02:30:00|2026-10-25T02:10:00|00:40:00|4|COMPLETED\n",
        "late.txt": "JobID|User|Start|End|NCPUS|State\n9|carol|1700000000|1700000000|1|FAILED\n",
    }


IMPORTS = [
    "lab.txt",
    "sim.txt",
    "sacct.txt sacct.json --timezone UTC",
    "jobcomp.json",
    "pbs.log qstat.json --timezone UTC",
    "trace.swf",
    "headless.txt --cluster bare --columns JobID,User,Start,End,Elapsed,NCPUS,State",
]
COMMANDS = [
    "jobtally init --timezone Europe/Berlin",
    "jobtally rates load rates.ini",
    "jobtally-ingest --once --spool stream-1 --compact --full-detail 0s",
    "jobtally-ingest --once --spool stream-2 --compact",
    "jobtally-ingest --once --spool stream-3,spool",
    "jobtally-ingest --once --follow jobcomp.txt",
    "jobtally import own.jsonl --format json",
    *(f"jobtally import {arguments} --format json" for arguments in IMPORTS),
    "jobtally allocation grant physics --hours 1000 --period 2026",
    "jobtally allocation grant physics --hours 5 --period 2026-03",
    "jobtally allocation revoke 2 --reason mistaken",
    "jobtally allocation grant science --hours 2500 --from 2026-11-01 --to 2027-05-01 --reason 'Proposal 7, \"A\"'",
    "jobtally allocation grant biology --hours 20 --period 2026-12",
    "jobtally allocation grant climate --gpu-hours 9 --from 2026-12-01 --to 2027-03-01",
    "jobtally allocation grant optics --hours 30 --period 2026-Q4",
    "jobtally allocation import associations.txt",
    "jobtally allocation account physics --members alice,bob --coordinators alice",
    "jobtally allocation account science --coordinators dmitri,frank",
    "jobtally allocation account science --coordinators frank --remove",
    "jobtally allocation refund 1 --cluster lab --hours 5 --reason outage",
    "jobtally allocation refund 502 --reason 'slow disks'",
    "jobtally allocation refund 105 --reason mistaken",
    "jobtally allocation refund 105 --undo --reason 'it was the job'",
    "jobtally rates load dearer.ini --from 2026-12-05 --yes",
    "jobtally allocation correct 4 --cluster lab --cpus 3 --account biology --reason misread",
    "jobtally allocation correct 202 --elapsed 5m --state completed --qos low --reason 'asked for'",
    "jobtally pseudonymise carol --yes --format json",
    "jobtally token create --name admin --admin > admin.token",
    "jobtally token create --name portal --portal --expires never > portal.token",
    "jobtally token create --name alice --user alice > alice.token",
    "jobtally token create --name science --account science > science.token",
    "jobtally token create --name expired --admin --expires 1s > expired.token",
    "jobtally token create --name revoked --admin > revoked.token",
    "jobtally token revoke revoked",
]
HISTORY = [f"2026-12-28T11:59:{second:02}+00:00 {command}" for second, command in enumerate(COMMANDS)]
