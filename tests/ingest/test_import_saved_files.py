"""sacct's output as people have it: fixed-width, with other columns and times, and saved again by other tools."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from support.imports import imported, read, sample, totals

HOUR = 3600
START = datetime(2025, 3, 13, 22, 0, 5, tzinfo=UTC)
BEGAN = round(START.timestamp())
COLUMNS = ["JobID", "JobName", "User", "Account", "Submit", "Start", "End", "Elapsed"]
COLUMNS += ["TimelimitRaw", "NCPUS", "State"]
TIMES = ["2025-03-13T21:00:00", "2025-03-13T22:00:05", "2025-03-14T00:00:05"]
ROWS = [
    ["11", "relax", "ann", "chem", *TIMES, "02:00:00", "240", "4", "COMPLETED"],
    ["11.batch", "batch", "", "chem", *TIMES, "02:00:00", "", "4", "COMPLETED"],
    ["12", "md run", "bob", "phys", *TIMES, "02:00:00", "1440", "2048", "CANCELLED by 1001"],
]
KEYS = "raw_id", "name", "user", "account", "started_at", "elapsed_ms", "time_limit_ms", "cpus", "state"
RIGHT = [
    ("11", "relax", "ann", "chem", BEGAN, 7_200_000, 240 * 60_000, 4, "completed"),
    ("12", "md run", "bob", "phys", BEGAN, 7_200_000, 1440 * 60_000, 2048, "cancelled"),
]
TOTALS = (2, 2052 * 2 * HOUR, 0)


def table(delimiter=",", order=COLUMNS, **changes):
    """Each change is a function of a column's filled cells."""
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
    cells = [[changes[key](row[key]) if key in changes and row[key] else row[key] for key in order] for row in rows]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows([order, *cells])
    return out.getvalue()


def timed(form, **options):
    def spell(cell):
        return datetime.fromisoformat(cell).replace(tzinfo=UTC).strftime(form)

    return table("|", Submit=spell, Start=spell, End=spell, **options)


def without(*names):
    return [name for name in COLUMNS if name not in names]


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def day_number(cell):
    return f"{(datetime.fromisoformat(cell) - datetime(1899, 12, 30)) / timedelta(days=1):.15g}"


NAME_LAST = [*without("JobName"), "JobName"]
SAVED = {
    "pandas' index": each_line(table(), lambda n, line: f"{n - 1 if n else ''},{line}"),
    "pandas' index, saved twice": each_line(
        table(), lambda n, line: f"{n},{n},{line}" if n else ",Unnamed: 0," + line
    ),
    "added columns": each_line(table(), lambda n, line: line + (",8.5,x" if n else ",core_hours,Cost (EUR)")),
    "decimal ids": table(JobID=lambda cell: cell.replace("batch", "0") if "." in cell else cell + ".0"),
    "decimal numbers": table(NCPUS="{}.0".format, TimelimitRaw="{}.0".format),
    "exponents": table(NCPUS=lambda cell: f"{int(cell):.3E}"),
    "thousands commas": table(NCPUS=lambda cell: f"{int(cell):,}"),
    "thousands points": table(";", NCPUS=lambda cell: f"{int(cell):,}".replace(",", ".")),
    "thousands spaces": table(";", NCPUS=lambda cell: f"{int(cell):,}".replace(",", "\u00a0")),
    "timedeltas": table(Elapsed="0 days {}".format),
    "day numbers": table(Submit=day_number, Start=day_number, End=day_number),
    "R's empty cells": table().replace(":00,,", ":00,NA,"),
    "states in lower case": table(State=str.lower),
    "names as words": table().replace("JobID,JobName", "Job Id,job_name"),
    "spaces after separators": table().replace(",", ", "),
    "spaces before quotes": each_line(table(), lambda n, line: '"' + line.replace(",", '", "') + '"'),
    "no last newline": table().rstrip(),
    "code fence": "```\n" + table("|", NAME_LAST) + "```\n",
    "prompt below": table("|", NAME_LAST) + "[ann@login ~]$ \n",
    "row of totals": table(",", NAME_LAST) + "Total,,,,,,,,2052,,\n",
    "Markdown table": each_line(table("|"), lambda n, x: f"| {x.replace('|', ' | ')} |" + "\n|---|--:|" * (not n)),
    "grep of several files": each_line(
        table("|").replace("\n12", "\n" + "|".join(COLUMNS) + "\n12"), lambda n, line: f"dumps/{n // 3}.txt:{line}"
    ),
    "grep's colours": table("|").replace("ann", "\x1b[01;31m\x1b[Kann\x1b[m\x1b[K"),
    "grep -n": each_line(table("|", ["User", *without("User")]), lambda n, line: f"a.txt:{n + 1}:{line}"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_dump_that_was_saved_again_gives_the_same_runs(build, way):
    result = read(build, SAVED[way])
    assert result.columns(*KEYS) == RIGHT
    assert (len(result.steps), result.stderr) == (1, "")


@pytest.mark.parametrize("delimiter", ",|")
@pytest.mark.parametrize("order", [COLUMNS, NAME_LAST])
def test_a_quoted_name_keeps_its_line_break_and_loses_its_quotes(build, order, delimiter):
    text = table(delimiter, order, JobName=lambda cell: cell.replace("relax", 'a,\n"b"\nc'))
    assert read(build, text).columns("name") == ['a,\n"b"\nc', "md run"]


def test_a_name_may_start_with_a_quote_that_nothing_closes(build):
    text = table("\t", NAME_LAST).replace("relax", '"relax').replace("md run", '"md')
    assert read(build, text).columns("name") == ['"relax', '"md']


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(NCPUS=lambda cell: "2.05E+03"), 'NCPUS is "2.05E+03", which may have been rounded'),
        (table(";", NCPUS=lambda cell: "4.000"), 'NCPUS is "4.000", which is 4 or 4000'),
        (table(NCPUS=lambda cell: "4.5"), 'NCPUS is "4.5", not a whole number'),
        (table(NCPUS=lambda cell: "NaN"), "no CPU count in NCPUS or AllocTRES"),
        (table(JobID=lambda cell: "1.23457E+07"), 'JobID is "1.23457E+07", which may have been rounded'),
        (table(",", without("User"), JobID=lambda cell: cell[:2] + ".0"), "saved as a decimal number?"),
        (table(JobID=lambda cell: cell[:2] + ".batch", User=lambda cell: ""), "has only rows of steps"),
        (timed("%d %b %H:%M"), "name its form with --time-format"),
        (timed("%F"), "name its form with --time-format"),
        (timed("%y/%m/%d %T"), "more than one date; name its form with --time-format"),
        (timed("%F %T CET"), "CET is not the time of UTC on that day; name the zone with --timezone"),
        (timed("%F %R", order=without("Elapsed")), "has no seconds, and there is no column Elapsed"),
        (table(",", without("Start", "Elapsed")), "needed columns are missing: Start"),
        (table(",", without("End", "State")), "needed columns are missing: End or State"),
        ("JobID  Start  End  NCPUS\n1  1767607200  1767607300  1\n", "needs the line of dashes"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_is_ambiguous_or_lost_is_refused_with_its_cause(build, text, cause):
    result = read(build, text, status=1)
    assert cause in result.stderr
    assert result.runs == []


def test_steps_that_do_not_follow_their_job_are_reported(build):
    header, *rows = table().splitlines(keepends=True)
    result = read(build, header + "".join(reversed(rows)))
    assert result.totals == TOTALS
    assert "1 rows of steps were left out" in result.stderr


@pytest.mark.parametrize(
    "form",
    [
        *("%F %T %z", "%FT%T UTC", "%FT%T+00", "%F %T.000", "%a %b %e %T %Y", "%a %b %e %T UTC %Y", "%F-%T"),
        *("%a, %d %b %Y %T %z", "%D (%a) %T", "%d/%m/%Y %T", "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y %T"),
        *("%Y/%m/%d %T", "%-d %B %Y %T", "%d-%b-%y %T", "%b %-d, %Y %T", "%Y%m%d %T", "%T %F", "%s.0"),
    ],
)
def test_a_time_that_can_mean_only_one_thing_needs_no_flag(build, form):
    text = timed(form) if "%s" not in form else table(Start=lambda cell: f"{BEGAN}.0")
    assert read(build, text).columns(*KEYS) == RIGHT


@pytest.mark.parametrize(
    "form", ["%y/%m/%d %T", "%Y%m%d%H%M%S", "%Y-%d-%mT%T", "%Y.%j %Hh%Mm%Ss %Z", "%F_%H.%M.%S%z"]
)
def test_time_format_names_any_other_form(build, form):
    assert read(build, timed(form), flags=("--time-format", form)).columns(*KEYS) == RIGHT


def test_one_file_may_have_several_forms(build):
    forms = [
        "2025-03-03 {}:00",
        "2025-03-03 {}:00:00 +0000",
        "2025-03-03T{}:00:00 UTC",
        "Mon Mar  3 {}:00:00 2025",
        "03/03/25 (Mon) {}:00:00",
    ]
    rows = [f"{n}|{form.format(10)}|{form.format(12)}|02:00:00|4\n" for n, form in enumerate(forms, 1)]
    result = read(build, "JobID|Start|End|Elapsed|NCPUS\n" + "".join(rows))
    assert result.totals == (5, 40 * HOUR, 0)
    assert set(result.columns("started_at")) == {datetime(2025, 3, 3, 10, tzinfo=UTC).timestamp()}


def test_a_zones_abbreviation_settles_the_repeated_hour(build):
    text = "JobID|Start|End|NCPUS\n1|2026-10-25 02:30:00 CEST|2026-10-25 02:40:00 CET|1\n"
    for flags in (), ("--time-format", "%F %T %Z"):
        assert read(build, text, flags=("--timezone", "Europe/Berlin", *flags)).totals == (1, 70 * 60, 0)


def test_time_format_reaches_replay_audit_and_followed_files(site):
    form = "%m/%d/%Y %H:%M:%S"
    dump = site.write("dump", timed(form).replace("/13/", "/01/").replace("/14/", "/02/"))
    assert imported(site, dump, status=1)["set_aside"] == 2
    site.call("set-aside", "replay", status=1)
    site.call("set-aside", "replay", "--time-format", form)
    assert totals(site) == TOTALS
    assert [row["month"] for row in site.json("usage", "--by", "month")["rows"]] == ["2025-03"]
    site.call("audit", "--against", dump, "--time-format", form)
    site.call("audit", "--against", dump, "--time-format", "%d/%m/%Y %T", status=3)

    log = site.write("log", dump.read_text().replace("\n1", "\n2").replace("|", " and "))
    site.ingest("--follow", log, "--time-format", form, "--delimiter", " and ")
    assert totals(site) == (4, 2 * TOTALS[1], 0)


@pytest.mark.parametrize("form", ["relative", "%m/%d %T", "%F", "%F %I:%M"])
def test_a_format_that_leaves_the_time_open_is_wrong_usage(site, form):
    said = site.call("import", site.write("dump", table()), "--time-format", form, status=2).stderr
    assert "does not give the year, month, day, hour and minute" in said


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("delimiter", ["^|^", "@", "#", "!", "||", ";|;", "|", "\t", "|~|", "§"])
def test_the_delimiter_is_found_without_a_header(build, delimiter, closed):
    text = "".join(delimiter.join(row + [""] * closed) + "\n" for row in ROWS)
    assert read(build, text, flags=("--columns", ",".join(COLUMNS))).columns(*KEYS) == RIGHT


@pytest.mark.parametrize("delimiter", ["SEP", "|2761930|", "_x_"])
def test_delimiter_names_one_of_letters_or_digits(build, delimiter):
    header, text = table("|").replace("|", delimiter).split("\n", 1)
    columns = "--columns", ",".join(COLUMNS)
    assert "--delimiter" in read(build, text, flags=columns, status=1).stderr
    assert read(build, text, flags=(*columns, "--delimiter", delimiter)).columns(*KEYS) == RIGHT
    assert read(build, f"{header}\n{text}", flags=("--delimiter", delimiter)).columns(*KEYS) == RIGHT


WIDTHS = {"JobID": -12, "JobName": 10, "User": 9, "Account": 10, "Submit": 19, "Start": 19, "End": 19}
WIDTHS |= {"Elapsed": 10, "TimelimitRaw": 10, "NCPUS": 10, "State": 10}


def fixed(rows, widths=WIDTHS):
    """As Slurm's print_fields.c: widths count bytes, a text is cut with a plus, and a duration never is."""

    def cell(name, value, mark=b"+"):
        width, text = abs(widths[name]), value.encode()
        if len(text) > width and name != "Elapsed":
            text = text[: width - len(mark)] + mark
        return (text.ljust(width) if widths[name] < 0 else text.rjust(width)) + b" "

    lines = [[cell(name, name, b"") for name in widths], [b"-" * abs(width) + b" " for width in widths.values()]]
    lines += [[cell(*pair) for pair in zip(widths, row, strict=True)] for row in rows]
    return b"".join(b"".join(line) + b"\n" for line in lines).decode()


def changed(row, **cells):
    return list((dict(zip(COLUMNS, row, strict=True)) | cells).values())


def test_fixed_width_output_is_read_by_its_dashes(build):
    text = fixed(ROWS)
    indented = each_line(text, lambda n, line: "    " + line.rstrip())
    for saved in text, indented, f"$ sacct -o User,End\n{text}\n{text}$ \n":
        assert read(build, saved).columns(*KEYS) == RIGHT


def test_fixed_width_rows_may_lose_what_no_charge_needs(build):
    long = changed(ROWS[0], End="2025-03-23T22:00:05", Elapsed="10-00:00:00", State="OUT_OF_MEMORY")
    rows = [
        changed(long, JobID="12345678_100", JobName="a very long name"),
        changed(ROWS[1], JobID="12345678_100.batch"),
        changed(ROWS[0], JobID="12345679", JobName="café"),
        changed(ROWS[1], JobID="12345679.extern", JobName="extern"),
        changed(ROWS[0], JobID="13", JobName="a\nb"),
    ]
    result = read(build, fixed(rows))
    assert result.columns("job_id", "name", "state", "elapsed_ms") == [
        ("12345678_100", "a very lo+", "out_of_memory", 240 * HOUR * 1000),
        ("12345679", "café", "completed", 2 * HOUR * 1000),
        ("13", "a\nb", "completed", 2 * HOUR * 1000),
    ]
    assert [(step["raw_id"], step["id"]) for step in result.steps] == [
        ("12345678_100", "batch"),
        ("12345679", "extern"),
    ]
    assert read(build, fixed(rows).replace("café", " café")).runs == result.runs  # converted from Latin-1


@pytest.mark.parametrize(
    ("column", "value"), [("User", "annabella1"), ("Account", "chemistry-2"), ("JobID", "12345678_1000")]
)
def test_only_the_fixed_width_rows_that_lost_something_needed_are_refused(build, column, value):
    result = read(build, fixed([changed(ROWS[0], **{"JobID": "10", column: value}), *ROWS]), status=1)
    assert f":3: sacct cut {column} short" in result.stderr
    assert (len(result.set_aside), result.columns(*KEYS)) == (1, RIGHT)


def test_a_cut_allocation_is_not_taken_for_one_without_gpus(build):
    rows = [[*ROWS[0], "billing=4,cpu=4,gres/gpu=1"], [*ROWS[2], "cpu=2048"]]
    result = read(build, fixed(rows, WIDTHS | {"AllocTRES": 10}), status=1)
    assert "sacct cut AllocTRES short" in result.stderr
    assert result.columns("raw_id") == ["12"]


def test_a_damaged_fixed_width_row_is_set_aside(build):
    lines = fixed(ROWS).splitlines(keepends=True)
    for damaged in " ".join(lines[4].split()) + "\n", lines[4][:110] + "\n", lines[4][:-6]:
        result = read(build, "".join(lines[:4]) + damaged, status=1)
        assert (len(result.set_aside), result.columns("raw_id")) == (1, ["11"])


def test_arrays_need_no_raw_id(build):
    ids = ["200", "201_1", "201_2", "201_3", "210+0", "210+1"]
    text = "JobID|Start|End|AllocCPUS\n" + "".join(f"{job_id}|{TIMES[1]}|{TIMES[2]}|4\n" for job_id in ids)
    result = read(build, text)
    assert (result.totals, result.columns("job_id")) == ((6, 48 * HOUR, 0), ids)


@pytest.mark.parametrize(
    "text",
    [
        f"JobID|End|Elapsed|NCPUS\n1|{TIMES[2]}|02:00:00|4\n",
        f"JobID|Start|End|ElapsedRaw|NCPUS\n1||{TIMES[2]}|7200|4\n",
        "JobID|End|Elapsed|Suspended|NCPUS\n1|2025-03-14T01:00:05|02:00:00|01:00:00|4\n",
        f"JobID|Start|End|CPUTimeRAW\n1|{TIMES[1]}|{TIMES[2]}|28800\n",
        f"JobID|End|Elapsed|CPUTime\n1|{TIMES[2]}|02:00:00|08:00:00\n",
        f"JobID|Start|State|NCPUS|CPUTimeRAW\n1|{TIMES[1]}|FAILED|4|28800\n",
        f"JobID|End|NCPUS|CPUTimeRAW\n1|{TIMES[2]}|4|28800\n",
    ],
    ids=lambda text: text.split("\n")[0],
)
def test_columns_that_follow_from_others_may_be_missing(build, text):
    assert read(build, text).columns("started_at", "elapsed_ms", "cpus") == [(BEGAN, 2 * HOUR * 1000, 4)]


def test_without_start_a_waiting_job_is_no_run_and_a_running_one_is_set_aside(build):
    rows = f"1|{TIMES[2]}|00:00:00|4|CANCELLED\n2|Unknown|00:00:00|4|PENDING\n3|Unknown|00:10:00|4|RUNNING\n"
    result = read(build, "JobID|End|Elapsed|NCPUS|State\n" + rows, status=1)
    assert (result.runs, result.never_ran, len(result.set_aside)) == ([], 2, 1)
    assert ":4: the row has no Start" in result.stderr


def test_with_submit_alone_the_charge_is_exact_and_the_wait_unknown(build):
    result = read(build, table(",", without("Start", "End")))
    assert (result.totals, result.columns("submitted_at")) == (TOTALS, [None, None])
    assert "dated by Submit" in result.stderr


ROUGH = {
    "no seconds": timed("%F %R"),
    "submit alone": table(",", without("Start", "End")),
    "submit alone, no seconds": timed("%F %R", order=without("Start", "End")),
    "no start": table(",", without("Start")),
}


@pytest.mark.parametrize("kind", ROUGH)
@pytest.mark.parametrize("step", [1, -1])
def test_a_run_with_a_rough_start_joins_its_exact_record(site, kind, step):
    def suspended(text):
        return text.replace("02:00:00", "01:00:00")

    for text in (ROUGH[kind], table())[::step]:
        imported(site, site.write("dump", suspended(text)))
    assert totals(site) == (2, TOTALS[1] / 2, 0)
    assert datetime.fromisoformat(site.json("job", "11")["start"]) == START
    site.call("audit")


@pytest.mark.public_samples
def test_jobs_that_jq_took_out_of_their_document(build):
    whole = sample("slurm-lab/sacct.json")
    jobs, right = json.loads(whole.read_text())["jobs"], read(build, whole)
    assert right.totals[0] == 28
    for indent in None, 2:
        for text in json.dumps(jobs, indent=indent), "".join(json.dumps(job, indent=indent) + "\n" for job in jobs):
            result = read(build, text)
            assert (result.runs, result.steps) == (right.runs, right.steps)


def test_completion_records_that_grep_found_in_several_files(build):
    text = (
        "JobId=1 UserId=ann(7) GroupId=ann(7) Name=a JobState=COMPLETED Partition=p TimeLimit=60 "
        f"StartTime={TIMES[1]} EndTime={TIMES[2]} NodeList=n1 NodeCnt=1 ProcCnt=4 WorkDir=/a \n"
    )
    message = {"jobid": 1, "username": "ann", "@start": TIMES[1], "@end": TIMES[2], "elapsed": 7200}
    message |= {"total_cpus": 4, "total_nodes": 1, "nodes": "n1", "state": "COMPLETED"}
    for record in text, json.dumps(message) + "\n":
        for prefix in "/var/log/jobcomp.log.1:", "log:17:":
            assert read(build, prefix + record).totals == (1, 8 * HOUR, 0)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("cpu.", "ends in a punctuation mark"),
        ("cpu; fat", "ends in a punctuation mark"),
        ("\uff43\uff50\uff55", "only look like ASCII"),
        ("cpu\u2013long", "only look like ASCII"),
        ("\u201ccpu\u201d", "has a quotation mark"),
        ('"cpu", "fat"', "has a quotation mark"),
        ("cpu\u200b", "has an invisible character"),
    ],
)
def test_a_name_in_the_rates_that_could_match_no_job_is_refused(site, names, cause):
    rates = site.write("rates.ini", f"[class cpu]\nweight = 3\nmatch_partitions = {names}\n")
    said = site.call("rates", "load", rates, status=1).stderr
    assert "rates.ini:3: match_partitions: " in said
    assert cause in said


def test_a_state_that_sacct_cut_is_completed_after_the_file_was_made_a_table(build):
    text = "JobID,Start,End,NCPUS,State\n1,1773129600,1773133200,1,OUT_OF_ME+\n"
    assert read(build, text).columns("state") == ["out_of_memory"]


def test_a_line_break_in_a_user_is_named(build):
    result = read(build, "JobID|User|Start|End|NCPUS\n1|an\nn|1773129600|1773133200|1\n", status=1)
    assert "line break in User" in result.set_aside[0]["reason"]


def test_no_break_spaces_in_fixed_width_output_are_named(build):
    text = "JobID   NCPUS      Start        End\n------- ----- ---------- ----------\n".replace(" ", "\u00a0")
    assert "no-break spaces" in read(build, text, status=1).stderr
