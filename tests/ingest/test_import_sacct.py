"""Importing sacct text and jobcomp/filetxt."""

import csv
import io
import re

import pytest

from support.imports import expected_rows, imported, read, read_as_expected, sample, totals
from support.site import GIB, MIB

ROW = {
    "JobID": "1",
    "JobIDRaw": None,
    "JobName": "sim",
    "User": "ann",
    "State": "COMPLETED",
    "Submit": "2026-01-05T09:00:00",
    "Start": "2026-01-05T10:00:00",
    "End": "2026-01-05T11:00:00",
    "Elapsed": "01:00:00",
    "Timelimit": "Partition_Limit",
    "NNodes": "1",
    "NCPUS": "4",
    "NodeList": "n1",
    "AllocTRES": "cpu=4,node=1",
    "ReqMem": "0c",
    "TotalCPU": "00:00:00",
    "NTasks": "",
    "MaxRSS": "",
    "Comment": "",
}
HEADER = "|".join(ROW) + "\n"
RUN = 4 * 3600
JOBCOMP = (
    "JobId={} UserId=ann(7) GroupId=ann(7) Name={} JobState=COMPLETED Partition=p TimeLimit=UNLIMITED "
    "StartTime=2026-01-05T10:00:00 EndTime=2026-01-05T11:00:00 NodeList=n1 NodeCnt=1 ProcCnt=4 WorkDir=/a b "
    "ReservationName= Tres=cpu=1 Account=a QOS=q WcKey= Cluster=unknown SubmitTime=2026-01-05T09:00:00 "
    "EligibleTime=2026-01-05T09:00:00 DerivedExitCode=0:0 ExitCode=0:0 \n"
)


def row(job_id, **changes):
    return "|".join((ROW | {"JobID": str(job_id), "JobIDRaw": str(job_id)} | changes).values()) + "\n"


def dump(*rows):
    return HEADER + "".join(rows)


def load(site, *rows, flags=(), status=0):
    return imported(site, site.write("dump", dump(*rows)), *flags, status=status)


def as_csv(text):
    out = io.StringIO()
    csv.writer(out).writerows(line.split("|") for line in text.splitlines())
    return out.getvalue()


@pytest.mark.public_samples
@pytest.mark.parametrize("expected", expected_rows("sacct-text"))
def test_public_samples(build, expected):
    lists = dict(re.findall(r"^- `(\w+)`: `(.*)`", sample("schedulers/SOURCES.md").read_text(), re.M))
    flags = ["--columns", lists[expected["columns"]]] if expected["columns"] in lists else []
    assert read_as_expected(build, expected, *flags).open == int(expected["unfinished"])


@pytest.mark.public_samples
def test_real_slurm_agrees_with_sreport_and_seff(site):
    imported(site, sample("slurm-lab/jobcomp.txt"))
    assert totals(site)[:2] == (28, 570)
    for name in "sacct-P-wide-D.txt", "sacct-P-wide.txt", "sacct-P-wide-D-by-id.txt", "jobcomp.txt":
        imported(site, sample("slurm-lab") / name)
        assert totals(site) == (28, 570, 86)
    used = site.sql("SELECT raw_id, min(cpu_used_us) FROM run GROUP BY 1 HAVING count(*) = 1")
    reports = dict(re.findall(r"### seff (\d+)\n([^#]*)", sample("slurm-lab/seff.txt").read_text()))
    assert len(used.splitlines()) == 26
    for raw_id, microseconds in (line.split("|") for line in used.splitlines()):
        seconds = re.search(r"CPU Utilized: 00:00:(\d\d)", reports[raw_id])[1]
        assert abs(int(microseconds) / 1e6 - int(seconds)) <= 0.5, raw_id


def test_variants_give_the_clean_result(build):
    body = row(1) + row("1.batch") + row(2, AllocTRES="gres/gpu=4,gres/gpu:a100=4")
    clean = HEADER + body
    prompt = f"$ sacct -P -o {','.join(ROW)}\n"
    variants = [
        clean,
        clean.replace("\n", "|\n"),
        clean.replace("\n", "\n\n"),
        prompt + clean + prompt + HEADER.upper() + body,
        clean + "".join("|".join(reversed(line.split("|"))) + "\n" for line in clean.splitlines()),
        clean.replace("2026-01-05T10:00:00", "1767607200").replace("T11:00:00", "T12:00:00+0100"),
        as_csv(clean),
        as_csv(clean + row(2, User="", Start="2026-01-05T10:00:01")),  # step 2.0, as a spreadsheet saves it
        *(clean.replace("|", delimiter) for delimiter in (";", "\t", ",", "|~|")),
    ]
    for text in variants:
        assert read(build, text).totals == (2, 2 * RUN, RUN), text


def test_names_neither_lose_nor_forge_runs(build):
    names = ["a|b", "two\nlines", "x\n9|9|y", "|", "x\n" + HEADER]
    odd = dump(*(row(number, JobName=name, Comment="c|d\ne") for number, name in enumerate(names, 1)))
    result = read(build, odd)
    assert (result.totals, result.columns("name")) == ((5, 5 * RUN, 0), names)
    result = read(build, odd, dump(row(6, Comment="\n" + row(99).strip()), row("6.batch")), status=1)
    assert (len(result.set_aside), result.totals) == (1, (6, 6 * RUN, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID    JobName  State\n-----    -------  -----\n", ":1: needed columns are missing: Start, End, NCPUS"),
        ("JobID|State|NCPUS\n", ":1: needed columns are missing: Start, End"),
        (HEADER + row(1, Start="5 Jan 10:00"), ':2: Start is "5 Jan 10:00", not a full date and time'),
        (HEADER + row("1.5"), ":2: 1.5 is a step's id, but it follows no such job"),
        (HEADER + row(1)[:50], ":2: the row has 7 fields"),
        ("JobID|Start|End|NCPUS\n1|1767607200|1767607300|12", ":2: the file ends without a newline"),
        ("JobID|Start|End|NCPUS|JobName|User|Comment\n1|1767607200|1767607300|1|a|b|c|d\n", ":2: the row is ambig"),
    ],
)
def test_refusals_name_line_cause_and_command(build, text, message):
    result = read(build, text, status=1)
    assert "dump" + message in result.stderr
    assert "sacct -a -D -P" in result.stderr
    assert result.runs == []


def test_a_damaged_row_leaves_its_neighbours_alone(build):
    result = read(build, dump(row(1), row(2)[:50] + "\n", row(3)), status=1)
    assert (len(result.set_aside), result.columns("raw_id")) == (1, ["1", "3"])


def test_months_suspension_and_daylight_saving(site):
    load(site, row(1, Start="2026-01-31T22:00:00", End="2026-02-01T03:00:00", Elapsed="05:00:00", NCPUS="1"))
    assert [month["core_hours"] for month in site.json("usage", "--by", "month")["rows"]] == [2, 3]
    load(
        site,
        row(2, End="2026-01-05T20:00:00", Elapsed="06:00:00"),
        row(3, Start="2026-03-29T01:30:00", End="2026-03-29T03:30:00"),
        row(4, Start="2026-10-25T02:30:00", End="2026-10-25T02:30:00"),
        flags=("--timezone", "Europe/Berlin"),
    )
    assert [site.json("job", number)["charge"]["core_hours"] for number in (2, 3, 4)] == [24, 4, 4]
    lengths = site.sql("SELECT ended_at - started_at FROM run WHERE raw_id IN ('3', '4')")
    assert lengths.split() == ["01:00:00"] * 2


def test_requeues_arrays_and_reused_ids(site):
    def on(day):
        return {key: ROW[key].replace("2026-01-05", day) for key in ("Submit", "Start", "End")}

    load(
        site,
        row(1, State="REQUEUED"),
        row(1, **on("2026-01-06")),
        row(2, **on("2020-01-06")),
        row(2),
        row("8_4", JobIDRaw="8"),
        row("8_3", JobIDRaw="9"),
        row("20+0", JobIDRaw="20"),
        row("20+1", JobIDRaw="21"),
        row(30, Start="None"),
    )
    runs = {name: len(site.json("job", name)["runs"]) for name in ("1", "2", "8", "8_4", "raw:8", "9", "20")}
    assert runs == {"1": 2, "2": 1, "8": 2, "8_4": 1, "raw:8": 1, "9": 1, "20": 2}
    assert totals(site) == (8, 8 * RUN, 0)


def test_steps_and_memory(site):
    load(
        site,
        row(1, TotalCPU="22:53.824", AllocTRES="gres/gpu:a100=2,mem=1.5G", ReqMem="9G"),
        row("1.batch", NTasks="1", MaxRSS="3G"),
        row("1.0", NTasks="8", MaxRSS="1.75G"),
        row("1.1", NTasks="8", MaxRSS="1G"),
        row(2, ReqMem="2147486648Mn"),
        row(3, TotalCPU="900-00:00:00"),
        row(4, ReqMem="2Gn", NNodes="2", NodeList="n[1-2]", Elapsed="00:00:00"),
    )
    assert site.sql("SELECT cpu_used_us, memory_least_bytes, memory_bytes FROM run ORDER BY raw_id").split() == [
        f"1373824000|{3 * GIB}|{3 * GIB // 2}",  # The steps add up to more than it held.
        f"||{4 * 3000 * MIB}",
        "||",
        f"||{4 * GIB}",
    ]
    assert totals(site) == (4, 3 * RUN, 2 * 3600)


def test_jobcomp_joins_sacct_and_never_counts_half_a_line(site):
    name = "a b\nJobId=9 UserId=eve(8) GroupId=eve(8) Name=x JobState=FAILED"
    log = JOBCOMP.format(1, "sim") + JOBCOMP.format(2, name) + JOBCOMP.format(3, "cut")[:-2]
    assert imported(site, site.write("log", log), status=1)["set_aside"] == 1
    load(site, row(1), row(2))
    assert totals(site) == (2, 2 * RUN, 0)
    assert imported(site, site.write("log", JOBCOMP.format(3, "whole")[:-1]))["new"] == 1


def test_jobcomp_of_old_releases_and_after_a_crash(build):
    old = JOBCOMP.split("ReservationName")[0] + "\n"
    assert read(build, old.format(1, "sim")).columns("raw_id") == ["1"]
    result = read(build, JOBCOMP.format(2, "sim")[:230] + "\n" + JOBCOMP.format(3, "sim"), status=1)
    assert (len(result.set_aside), result.columns("raw_id")) == (1, ["3"])


def test_without_raw_ids_a_task_goes_by_its_name(site):
    rows = (
        "8_4|1767607200|01:00:00|FAILED|4|\n20+0|1767607200|01:00:00|RUNNING|1|\n7|1767607200|01:00:00|FAILED|2K|\n"
    )
    imported(site, site.write("short", rows), "--columns", "jobid%20,start,elapsed,state,alloccpus")
    assert site.sql("SELECT raw_id FROM run ORDER BY 1").split() == ["20", "7", "8_4"]
    assert totals(site) == (2, 2048 * 3600 + RUN, 0)

    load(site, row("8_4", JobIDRaw="12"))
    assert totals(site) == (2, 2048 * 3600 + RUN, 0)
    site.call("audit")


def test_a_secret_delimiter_keeps_a_name_from_forging_a_row(build):
    def secret(text):
        return text.replace("|", "|2761930|")

    names = ["x\n" + row(98).strip(), "x\n" + HEADER + row(99).strip()]
    rows = [secret(row(number, Comment="@")).replace("@", name) for number, name in enumerate(names, 1)]
    result = read(build, secret(HEADER) + "".join(rows) + secret(row(3)), status=1)
    assert "lacks the dump's secret delimiter" in result.stderr
    assert result.columns("raw_id") == ["1", "2", "3"]


def test_a_step_that_ran_out_of_memory_is_noted(build):
    text = dump(row(1, State="FAILED"), row("1.0", State="OUT_OF_MEMORY"), row("1.1"), row(2), row("2.0"))
    assert list(map(bool, read(build, text).columns("stated_oom"))) == [True, False]


def test_an_unknown_format_gets_the_list_of_known_ones(build):
    said = read(build, "hello\n", status=1).stderr
    for word in "sacct -P", "sacct --json", "jobcomp/filetxt", "jobcomp/kafka", "PBS", "qstat", "SWF", "--columns":
        assert word in said
