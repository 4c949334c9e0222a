"""A spool that is full, torn, or whose collector is killed."""

import os
import random
import re

import pytest

from support.posting import Posting, start_collector, wait_until_shipped
from support.records import BOUND, CACHE, CPU, GPU_BUSY, GPU_WATCHED, NEED, READ, Subject, drop
from support.site import MIB, wait_for
from support.stand_ins import START, CgroupTree, account_for, row

HOURS = 6
SECONDS = HOURS * 3600
LIMIT = 2 * MIB  # of the 720 files of 4 KiB that the outage leaves


def outage(spool):
    """Two restless jobs, one file for each shipment. Returns what each job's report must say."""
    chance, truth, files = random.Random(5), {}, [[] for _ in range(SECONDS // 30 + 1)]
    for number in (1, 2):
        job, times = Subject(number, "n1"), range(START, START + SECONDS + 1, 10)
        columns = {metric: [chance.randrange(900) * MIB for _ in times] for metric in (NEED, CACHE)}
        columns[NEED][100 * number] = (1000 + number) * MIB  # early, where the detail goes first
        columns[BOUND] = [2000 * MIB] * len(times)
        columns[GPU_WATCHED] = [(time - START) * 10**6 for time in times]
        for metric in (CPU, READ, GPU_BUSY):
            columns[metric] = [0]
            for _ in times[1:]:
                columns[metric].append(columns[metric][-1] + chance.randrange(10**7))
        for index, file in enumerate(files):
            part = slice(3 * index, 3 * index + 3)
            file.append(job.chunk(times[part], {metric: values[part] for metric, values in columns.items()}))
        files[0].append(job.event(START, cpus=1, gpus=1, gpu_addresses="0000:01:00.0"))
        files[-1].append(job.event(START + SECONDS, ended=True))
        truth[number] = (columns[CPU][-1] / 1e6, (1000 + number) * MIB, columns[READ][-1], columns[GPU_BUSY][-1])
    return truth, [drop(spool, file) for file in files]


def on_disk(spool):
    return sum(-(-path.stat().st_size // 4096) * 4096 for path in spool.glob("*.jtr"))


def overfill(site, limit):
    """Starts a collector that has something of its own to spool."""
    CgroupTree(site.folder / "cgroup", 2).set(99, 1)
    return start_collector(site, "--spool-limit", limit)


def check_totals(site, truth):
    account_for(site, *(row(number, START, SECONDS, 1) for number in truth))
    jobs = [site.json("job", number) for number in truth]
    for job, (cpu, peak, read, busy) in zip(jobs, truth.values(), strict=True):
        assert job["cpu"]["used_seconds"] == pytest.approx(cpu, abs=0.001)
        assert (job["memory"]["peak_bytes"], job["io"]["read_bytes"]) == (peak, read)
        assert job["gpu"]["utilization"] == pytest.approx(busy / 1e6 / SECONDS, abs=1e-4)
    assert (
        site.sql("SELECT count(*) FROM event JOIN observation o ON id = observation_id AND raw_id <> '99'") == "4"
    )
    return jobs


@pytest.mark.parametrize("limit", [LIMIT, 64 * 1024])
def test_a_full_spool_gives_up_old_detail_and_keeps_totals_peaks_and_ends(site, limit):
    truth, files = outage(site.spool)
    collector = overfill(site, limit).wait_for_log("were thinned out")
    collector.stop()
    assert on_disk(site.spool) <= limit
    kept = [path.exists() for path in files]
    assert kept == sorted(kept), "the oldest go first"
    assert kept[-1] == (limit == LIMIT)
    assert "lost" not in collector.log
    thinned = int(re.search(r"(\d+) old samples were thinned out in all", collector.log)[1])
    site.ingest()
    for job in check_totals(site, truth):
        # Each gap without detail is one interval longer than the samples that it lacks.
        gaps = round((1 - job["coverage"]) * SECONDS / 10 - thinned / 2)
        assert 1 <= gaps <= kept.count(False) / 64 + 1
        assert job["coverage"] == pytest.approx(sum(kept) / len(kept), abs=0.01)


def test_being_killed_halfway_through_thinning_changes_nothing(site):
    """The thin file is written before the originals go, so the worst case is to have both."""
    truth, files = outage(site.spool)
    originals = {path: path.read_bytes() for path in files}
    overfill(site, 64 * 1024).wait_for_log("were thinned out").kill()
    for path, content in originals.items():
        path.write_bytes(content)
    site.ingest()
    assert [job["coverage"] for job in check_totals(site, truth)] == [1, 1]


def test_another_users_file_is_not_made_ours_by_thinning(site, root):
    _, files = outage(site.spool)
    os.chown(files[0], 65534, 65534)
    overfill(site, 64 * 1024).wait_for_log("were thinned out").stop()
    assert [path for path in files if path.exists()] == [files[0]]


def test_a_torn_tail_costs_only_itself(site):
    first, second = (Subject(number, "n1").steady(START, 100, cpus=1) for number in (1, 2))
    torn = Subject(3, "n1").event(START, cpus=1)[:-9]
    drop(site.spool, [*first, torn])
    drop(site.spool, second)
    abandoned, in_progress = site.spool / ".1-a.jtr.part", site.spool / ".2-b.jtr.part"
    abandoned.write_bytes(torn)
    in_progress.write_bytes(torn)
    os.utime(abandoned, (0, 0))
    posting = Posting(site)
    posting.start_ingest()
    posting.start_collector()
    wait_until_shipped(site)
    for number in (1, 2):
        assert wait_for(lambda n=number: site.job_if(n), "the job")["cpu"]["used_seconds"] == 100
    assert site.sql("SELECT encode(content, 'hex') FROM set_aside") == torn.hex()
    assert (abandoned.exists(), in_progress.exists()) == (False, True)
