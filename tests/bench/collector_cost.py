"""collector_cost.py BUILD [peers] [scale] [churn]: what the collector costs a node. See
docs/internals/performance.md. Exits with 1 if a target is missed. BASELINE names the build directory of another
release, whose collector then runs beside this one."""

import ctypes
import os
import shutil
import socket
import sys
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from support.fixtures import scratch_site
from support.kafka import start_real_kafka
from support.posting import Posting
from support.real_jobs import RealJobs, can_make_real_jobs
from support.site import free_port, wait_for

INTERVAL = 10
YOUTH = 30
CYCLE = 60  # holds each kind of sample, and two shipments
NODE_PLUGINS = ("cpu", "memory", "interface")
JOB_PLUGINS = (*NODE_PLUGINS, "cgroups", "processes")
missed = []


def cpu_seconds(daemon):
    assert daemon.process.poll() is None, daemon.log
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(daemon.process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def megabytes(daemon, key="VmHWM"):
    return int(Path(f"/proc/{daemon.process.pid}/status").read_text().split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def judge(what, figure, unit, most=None):
    verdict = "" if most is None else f"  target {most:.3g}: {'met' if figure <= most else 'MISSED'}"
    print(f"  {what:58} {figure:8.3f} {unit:2}{verdict}", flush=True)
    if most is not None and figure > most:
        missed.append(what)


def shares_of_a_core(daemons, seconds, each_interval=lambda: None):
    began, before = time.monotonic(), {name: cpu_seconds(daemon) for name, daemon in daemons.items()}
    for beat in range(1, seconds // INTERVAL + 1):
        each_interval()
        time.sleep(max(began + beat * INTERVAL - time.monotonic(), 0))
    return {name: (cpu_seconds(daemon) - before[name]) / seconds for name, daemon in daemons.items()}


def pass_youth(seconds):
    """Ends between two samples, so that a window has a whole number of them."""
    time.sleep(seconds + (INTERVAL / 2 - time.monotonic() - seconds) % INTERVAL)


def make_jobs(site, stack, name):
    return stack.enter_context(closing(RealJobs(site.folder / f"cgroup-{name}")))


def start_job(site, jobs, job, busy=0.002, rest=0.1):
    jobs.start(job, f"{site.workload} pulse {busy} {rest}; :")


def start_collector(site, jobs, name, *flags, build=None):
    places = [
        "--cgroup-root",
        jobs.root,
        "--hook-dir",
        site.folder / f"hooks-{name}",
        "--spool",
        site.folder / name,
    ]
    program = Path(build or site.build, "bin/jobtally-collector")
    return site.spawn(program, "--cluster", name, *places, *flags).wait_for_log("watching")


def start_collectd(site, name, plugins, sink):
    lines = [
        'Hostname "n1"',
        f'BaseDir "{site.folder}"',
        f'PIDFile "{site.folder}/{name}.pid"',
        f"Interval {INTERVAL}",
    ]
    lines += [f"LoadPlugin {plugin}" for plugin in (*plugins, "network")]
    lines += ["<Plugin network>", f'Server "127.0.0.1" "{sink.getsockname()[1]}"', "</Plugin>"]
    if "processes" in plugins:
        lines += ["<Plugin processes>", 'Process "workload"', "</Plugin>"]
    return site.spawn("/usr/sbin/collectd", "-f", "-C", site.write(f"{name}.conf", "\n".join(lines) + "\n"))


def start_exporter(site):
    address = f"127.0.0.1:{free_port()}"
    exporter = site.spawn("prometheus-node-exporter", f"--web.listen-address={address}").wait_for_log(
        "Listening on"
    )

    def scrape():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as page:
            assert b"node_cpu_seconds_total" in page.read()

    return exporter, scrape


def peers(site, stack):
    if not all(map(shutil.which, ("prometheus-node-exporter", "/usr/sbin/collectd", "java", "mvn"))):
        sys.exit("The comparison needs prometheus-node-exporter, collectd-core, default-jre-headless and maven.")
    site.call("init")
    site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
    kafka, posting = ["--kafka-brokers", start_real_kafka(site)], Posting(site)
    posting.start_ingest(*kafka)
    jobs = make_jobs(site, stack, "peers")
    ways = {"folder": [], "https": posting.flags, "kafka": kafka}
    ours = {name: start_collector(site, jobs, name, *flags) for name, flags in ways.items()}
    if baseline := os.environ.get("BASELINE"):
        ours["baseline"] = start_collector(site, jobs, "baseline", build=baseline)
    sink = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    sink.bind(("127.0.0.1", 0))
    exporter, scrape = start_exporter(site)
    theirs = {
        name: start_collectd(site, name, plugins, sink)
        for name, plugins in (("jobs", JOB_PLUGINS), ("node", NODE_PLUGINS))
    }
    for job in range(1, 9):
        start_job(site, jobs, job)
    young = shares_of_a_core(ours, YOUTH, scrape)
    pass_youth(2)
    share = shares_of_a_core(ours | theirs | {"exporter": exporter}, 2 * CYCLE, scrape)
    # Nothing is cheap for having failed.
    assert sink.recv(65536, socket.MSG_DONTWAIT)
    for name in ("https", "kafka"):
        job = site.json("job", 8, "--cluster", name)
        assert job["elapsed_seconds"] > 2 * CYCLE - INTERVAL, job
        assert job["io"]["syscall_read_bytes"], job  # it writes under 1 KiB, which is rounded to 0 while it runs

    ms = {name: value * INTERVAL * 1000 for name, value in share.items()}
    print(f"8 jobs, among {len(list(Path('/proc').glob('[0-9]*')))} processes; CPU time per sample of all")
    judge("prometheus-node-exporter, default collectors", ms["exporter"], "ms")
    judge(f"collectd: {', '.join(JOB_PLUGINS)}", ms["jobs"], "ms")
    judge(f"collectd: only {', '.join(NODE_PLUGINS)}", ms["node"], "ms")
    judge("jobtally with its spool, against a tenth of the exporter", ms["folder"], "ms", ms["exporter"] / 10)
    judge("jobtally with its spool, against the first collectd", ms["folder"], "ms", ms["jobs"])
    if baseline:
        judge("the baseline with its spool", ms["baseline"], "ms")
        judge("jobtally with its spool, against 110 % of the baseline", ms["folder"], "ms", 1.1 * ms["baseline"])
    print("The whole process at default settings")
    for name, most_cpu, most_memory in (("folder", None, None), ("https", 0.05, None), ("kafka", 0.15, 12)):
        judge(f"{name}: share of a core", 100 * share[name], "%", most_cpu)
        judge(f"{name}: while all 8 jobs are in their first {YOUTH} s", 100 * young[name], "%")
        judge(f"{name}: highest resident memory", megabytes(ours[name]), "MB", most_memory)


def scale(site, stack):
    collectors = {}
    for count in (24, 96, 384):
        jobs = make_jobs(site, stack, count)
        collectors[count] = start_collector(site, jobs, f"n{count}")
        for job in range(1, count + 1):
            start_job(site, jobs, job, busy=0.0001, rest=2)
    pass_youth(YOUTH + 2)
    per_job = {
        count: share * INTERVAL * 1e6 / count for count, share in shares_of_a_core(collectors, CYCLE).items()
    }
    print("Many jobs on a node; linear is taken as no more per job than with 24, give or take a quarter")
    for count, collector in collectors.items():
        assert descriptors(collector) > count
        judge(
            f"{count} jobs: CPU time per job and sample",
            per_job[count],
            "us",
            1.25 * per_job[24] if count > 24 else None,
        )
        judge(f"{count} jobs: highest resident memory", megabytes(collector), "MB")


def churn(site, stack, total=10_000, at_once=50):
    jobs = make_jobs(site, stack, "churn")
    collector = start_collector(site, jobs, "churn")

    def held():
        """The jobs whose folders it has open."""
        count = 0
        for link in Path(f"/proc/{collector.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                count += os.readlink(link).rpartition("/")[2].startswith("job_")
        return count

    def run(first, last):
        for batch in (range(job, job + at_once) for job in range(first, last, at_once)):
            for job in batch:
                jobs.start(job, "exec sleep 600")
            wait_for(lambda: held() == at_once, "the collector to find the jobs")
            jobs.end(*batch)
            wait_for(lambda: not held(), "the collector to let them go")
        time.sleep(2)  # for the spool's last file
        return megabytes(collector, "RssAnon"), descriptors(collector), cpu_seconds(collector)

    warm_up = total // 10
    before, after = run(0, warm_up), run(warm_up, warm_up + total)
    print(f"{total} short jobs, {at_once} at a time, after {warm_up} that fill the heap")
    judge("growth of memory; the target is 25 bytes a job", after[0] - before[0], "MB", total * 25 / 1e6)
    judge("growth of descriptors", after[1] - before[1], "", 0)
    judge("CPU time per job", (after[2] - before[2]) / total * 1000, "ms")


def main(build, *chosen):
    if not can_make_real_jobs():
        sys.exit(
            "The collector's benchmark needs root, and the cpuacct, memory and cpuset controllers of cgroup v1."
        )
    for part in (peers, scale, churn):
        if not chosen or part.__name__ in chosen:
            with scratch_site(Path(build).resolve()) as site, ExitStack() as stack:
                part(site, stack)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
