"""What XDMoD and the readers of Jobstats' summaries are given."""

import base64
import gzip
import json
import subprocess
import sys

import pytest

from support import centre
from support.pypi import pinned_program
from support.site import GIB
from support.stand_ins import START, account_for, put, row

REPORTSEFF = "2.10.3"
# As XDMoD's classes/OpenXdmod/Shredder/Slurm.php has them.
XDMOD_FIELDS = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,exitcode,"
    "state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
# Stands in for sacct: prints the asked columns of the rows in the file beside it.
SACCT = """
import json, pathlib, sys
rows = json.loads(pathlib.Path(sys.argv[0]).with_name("rows").read_text())
if "--helpformat" in sys.argv:
    sys.exit(print(*rows[0]))
options = dict(word[2:].split("=", 1) for word in sys.argv if word.startswith("--") and "=" in word)
for row in rows:
    print(*(row.get(name, "") for name in options["format"].split(",")), "", sep=options["delimiter"])
"""


@pytest.fixture(scope="module")
def filled(make_site):
    with make_site() as site:
        centre.fill(site)
        yield site


def xdmod(site, *flags):
    lines = site.call("export", "--format", "xdmod", *flags).stdout.splitlines()
    return [dict(zip(XDMOD_FIELDS.split(","), line.split("|"), strict=True)) for line in lines]


def js1(site):
    lines = site.call("export", "--format", "js1", "--cluster", "lab").stdout.splitlines()
    return {line.split("|")[1]: line.split("|")[4] for line in lines}


def unpacked(comment):
    assert comment.startswith("JS1:H4s")
    return json.loads(gzip.decompress(base64.b64decode(comment[4:], validate=True)))


def test_xdmod_gets_sacct_s_fields_in_utc_and_every_run_once(filled):
    rows = xdmod(filled)
    assert sorted(r["jobid"] for r in rows) == ["1", "12_3", "2", "3", "4", "4", "5", "6", "7"]
    by_id = {r["jobid"]: r for r in rows}
    assert "|".join(by_id["2"].values()) == (
        "2|2|lab|batch||physics|physics||bob||2026-03-10T07:59:55|Unknown|2026-03-10T08:00:00|2026-03-10T08:10:00|"
        "00:10:00|0:0|COMPLETED|1|4||8192M||cpu=4,gres/gpu=2,mem=8192M,node=1|1-00:00:00|g1|test"
    )
    assert (by_id["3"]["elapsed"], by_id["5"]["state"], by_id["5"]["exitcode"]) == (
        "1-06:00:00",
        "NODE_FAIL",
        "1:0",
    )
    assert (by_id["12_3"]["jobidraw"], by_id["12_3"]["elapsed"]) == ("12", "00:50:00")
    assert xdmod(filled, "--to", "2026-03-11") + xdmod(filled, "--from", "2026-03-11") == rows
    assert [r["jobid"] for r in xdmod(filled, "--user", "bob", "--account", "physics")] == ["2", "6"]


def test_no_text_breaks_or_forges_an_xdmod_row(site):
    account_for(site, row(1), row(9, JobID="7_2"), row(11, JobID="10+1"), row(12, State="RUNNING"))
    forged = "x\n" + "|".join(["666"] * 26) + "\r\x0b\x85\u2028\x1b[2J"
    lines = centre.lines_of(site.call("export", "--state", "completed").stdout)
    lines[1]["data"] |= {"raw_id": "20", "job_id": "20", "name": forged, "account": "a|b", "qos": "q\nr"}
    lines[2]["data"] |= {"raw_id": "named", "job_id": "named"}
    site.call("import", "-", input="".join(json.dumps(line) + "\n" for line in lines))
    rows = {r["jobid"]: r for r in xdmod(site)}
    assert {job: r["jobidraw"] for job, r in rows.items()} == {"1": "1", "7_2": "9", "11": "11", "20": "20"}
    assert (rows["20"]["account"], rows["20"]["user"]) == ("a\\x7cb", "alice")
    assert rows["20"]["jobname"].isprintable()
    assert "1 of the runs" in site.call("export", "--format", "xdmod").stderr


def test_js1_has_what_was_measured_and_nothing_for_the_rest(filled, site):
    comments = js1(filled)
    held = {"cpus": 4, "total_memory": 8 * GIB}
    assert unpacked(comments["1"]) == {
        "total_time": 600,
        "gpus": 0,
        "nodes": {
            "n1": held | {"total_time": 1800, "used_memory": 6 * GIB},
            "n2": held | {"total_time": 600, "used_memory": 2 * GIB},
        },
    }
    gpu_job = unpacked(comments["2"])
    assert gpu_job["gpus"] == 2
    assert gpu_job["nodes"]["g1"]["gpu_utilization"] == {"0": 75, "1": 25}
    assert gpu_job["nodes"]["g1"]["gpu_used_memory"] == {"0": GIB, "1": 0}
    assert gpu_job["nodes"]["g1"]["gpu_total_memory"] == {"0": 16 * GIB, "1": 16 * GIB}
    assert unpacked(comments["7"])["nodes"]["n2"] == {}
    assert comments["3"] == "JS1:None"
    account_for(site, row(1, START, 0))
    assert js1(site) == {"1": "JS1:Short"}


@pytest.fixture(scope="session")
def reportseff():
    return pinned_program("reportseff", REPORTSEFF)


@pytest.mark.tier("reportseff")
def test_the_real_reportseff_shows_our_figures(filled, reportseff):
    # Slurm's own figures say 100 % of the CPUs and no memory, so anything else comes from the summary.
    slurm = {"State": "COMPLETED", "Elapsed": "00:10:00", "TotalCPU": "00:10:00", "AllocCPUS": "1", "NNodes": "1"}
    slurm |= {"ReqMem": "1G", "MaxRSS": "", "NTasks": "", "Timelimit": "01:00:00"}
    comments = js1(filled)
    rows = [slurm | {"JobID": job, "JobIDRaw": job, "AdminComment": comments[job]} for job in "1237"]
    folder = filled.folder / "slurm"
    put(folder / "rows", json.dumps(rows))
    put(folder / "sacct", f"#!{sys.executable} -SI{SACCT}")
    put(folder / "scontrol", "#!/bin/sh\n")  # no partitions
    for name in ("sacct", "scontrol"):
        (folder / name).chmod(0o755)
    command = [reportseff, "--parsable", "--node", "--format", "JobID,CPUEff,MemEff,GPUEff", *"1237"]
    done = subprocess.run(command, env={"PATH": str(folder)}, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shown = [[cell.strip(" %") for cell in line.split("|")] for line in done.stdout.splitlines()[1:]]
    assert shown == [
        ["1", "50.0", "50.0", "---"],
        ["n1", "75.0", "75.0", ""],
        ["n2", "25.0", "25.0", ""],
        ["2", "10.0", "12.5", "50.0"],
        ["3", "100.0", "0.0", "---"],  # JS1:None leaves Slurm's
        ["7", "50.0", "12.5", "---"],  # the node that nobody measured does not halve them
        ["n1", "50.0", "12.5", ""],
        ["n2", "", "", ""],
    ]
    for line in (shown[0], shown[3]):
        job = filled.json("job", line[0])
        ours = [100 * job["cpu"]["thread_efficiency"], 100 * job["memory"]["efficiency"]]
        assert [float(cell) for cell in line[1:3]] == pytest.approx(ours, abs=0.05)
