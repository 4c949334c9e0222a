"""A job's report as text, HTML and PDF, and the series behind its charts. The jobs are simulated unless they come
from `jobtally run`."""

import os
import pty
import re
import subprocess
import unicodedata
from html.parser import HTMLParser

import pytest

from support.records import CPU, GPU_BUSY, GPU_WATCHED, NEED, Subject, drop
from support.scenes import GPU_ENERGY, GPU_MEMORY, NODE_SHARED, RECEIVED, sampled, simulate, simulate_array
from support.site import GIB, MIB
from support.stand_ins import START, account_for, row
from support.web import Server

MARKUP = '</text><script>&"\x1b[2J\u202e'
FOREIGN = "测试 Δοκιμή Проба"


def plain_levels(t):
    """One core for half of the hour, then three; and one spike of memory."""
    return {
        CPU: (1 if t <= 1800 else 3) * 1e6,
        NEED: 7 * GIB if t == 2000 else GIB,
        (GPU_BUSY, 0): 0.5e6,
        (GPU_WATCHED, 0): 1e6,
        (GPU_MEMORY, 0): GIB,
        (GPU_ENERGY, 0): 100e3,
        (RECEIVED, 0): 2 * MIB,
        (RECEIVED, 1): MIB,
        NODE_SHARED: 1e6,
    }


@pytest.fixture(scope="module")
def lab(make_site):
    with make_site() as site:
        spool = site.spool
        facts = {"gpus": 1, "gpu_shares_memory": True}
        drop(spool, sampled(Subject(1, "n1"), START, 3600, plain_levels, missing=range(601, 1200), **facts))
        drop(
            spool,
            sampled(
                Subject(4, "n1"),
                START,
                600,
                lambda t: {CPU: 1e6, (28, 0): 1, (28, 1): 2},
                programs=f"{MARKUP[:15]},b",
                gpus=1,
                gpu_type=MARKUP,
            ),
        )
        drop(spool, Subject(5, "n1").steady(START, 600, busy_cores=1))
        drop(spool, Subject(5, "n1", token=2).steady(START + 900, 600, busy_cores=2))
        drop(spool, Subject(5, "n1", token=3).steady(START + 86400 * 40, 600, busy_cores=4))
        drop(spool, Subject(6, "n1").steady(START, 600, busy_cores=1))
        drop(spool, Subject(7, "n2").steady(START, 600, busy_cores=2))
        drop(spool, Subject(10, "n1").steady(START, 600, busy_cores=8, cpus=16, cores=8))
        account_for(
            site,
            row(1, cpus=4, tres="mem=16G,gres/gpu=1", JobName=FOREIGN),
            simulate(spool, 2, 2, 1200, (0.9, 0), odd={2: 0.5}),
            simulate(spool, 3, 24, 600, odd={17: 0.1}),
            row(4, seconds=600, JobName=MARKUP, User=MARKUP, Account=MARKUP, Partition=MARKUP),
            row(5, seconds=600, cpus=4, State="REQUEUED"),
            row(5, START + 900, 600, cpus=4),
            row(5, START + 86400 * 40, 600, cpus=4, User="bob"),
            row(6, seconds=600, cpus=2, JobID="6+0"),
            row(7, seconds=600, cpus=2, JobID="6+1", NodeList="n2"),
            row(8, JobName="测" * 500),
            row(10, seconds=600, cpus=16),
            *simulate_array(spool, 100, 14),
        )
        site.server = Server(site)
        yield site


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.words = source, [], []
        self.feed(source)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.words.append(data)

    def figure(self, caption):
        return re.search(f"<figcaption>{re.escape(caption)}</figcaption>.*?</figure>", self.source)[0]


def html(site, *job):
    return Page(site.call("job", *job, "--format", "html").stdout)


def read_pdf(path):
    done = subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return " ".join(done.stdout.split())


def pdf(site, *job):
    site.call("job", *job, "-o", site.folder / "report.pdf")
    return read_pdf(site.folder / "report.pdf")


def on_a_terminal(site, *arguments, **env):
    ours, theirs = pty.openpty()
    with subprocess.Popen([site.program(), *map(str, arguments)], stdout=theirs, env=site.env | env) as process:
        os.close(theirs)
        shown = b""
        try:
            while part := os.read(ours, 4096):
                shown += part
        except OSError:  # how a terminal says that the other end is closed
            pass
    os.close(ours)
    return process.returncode, shown.decode().replace("\r\n", "\n")


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in re.sub("\x1b\\[\\d+m", "", line))


def test_the_series_has_rates_gaps_and_peaks(lab):
    (run,) = lab.server.json("/api/v1/jobs/lab/1/series?points=6")["runs"]
    assert (run["seconds"], run["step_seconds"], run["points"]) == (3600, 600, 6)
    lines = {key: metric["lines"][0] for key, metric in run["metrics"].items()}
    assert lines["cpu_cores"]["mean"] == [1, None, 1, 3, 3, 3]
    assert lines["gpu_utilization"]["mean"] == [0.5, None, 0.5, 0.5, 0.5, 0.5]
    assert lines["gpu_watts"]["average"] == 100
    assert lines["received_bytes_per_second"]["average"] == 3 * MIB
    assert run["metrics"]["received_bytes_per_second"]["scope"] == "shared"
    assert "read_bytes_per_second" not in lines
    memory = lines["memory_bytes"]  # on an APU, with the device's 1 GiB
    assert memory["max"][2:] == [2 * GIB, 8 * GIB, 2 * GIB, 2 * GIB]
    assert memory["mean"][3] == round(2 * GIB + 6 * GIB * 10 / 600)


@pytest.mark.parametrize("points", [1, 7, 180, 2000])
def test_no_resolution_loses_the_peak_or_changes_the_mean(lab, points):
    (run,) = lab.server.json(f"/api/v1/jobs/lab/1/series?points={points}")["runs"]
    assert run["points"] <= points
    assert max(filter(None, run["metrics"]["memory_bytes"]["spread"]["max"])) == 8 * GIB
    assert run["metrics"]["cpu_cores"]["lines"][0]["average"] == (1200 * 1 + 1800 * 3) / 3000


def test_a_series_is_only_for_those_who_may_see_the_job(lab):
    server = lab.server
    alice, bob = (server.token(name, "--user", name) for name in ("alice", "bob"))
    assert server.request("/api/v1/jobs/lab/1/series").status == 401
    hidden, absent = (server.request(f"/api/v1/jobs/lab/{job}/series", bob) for job in (1, 9))
    assert (hidden.status, hidden.text) == (404, absent.text.replace("job 9", "job 1"))
    for token, cores in ((alice, [1, 2]), (bob, [4])):  # one id: requeued for one, and reused by the other
        runs = server.json("/api/v1/jobs/lab/5/series", token)["runs"]
        assert [run["metrics"]["cpu_cores"]["lines"][0]["average"] for run in runs] == cores
    for points in ("0", "2001", "x"):
        assert server.request(f"/api/v1/jobs/lab/1/series?points={points}", alice).status == 400


def test_every_format_carries_the_figures_of_the_json(lab):
    job = lab.json("job", 2)
    wanted = [f"{job[group][key] * 100:.0f} %" for group, key in (("cpu", "efficiency"), ("gpu", "utilization"))]
    sizes = (job["memory"]["peak_bytes"], job["io"]["read_bytes"], job["io"]["write_bytes"])
    wanted += [f"{round(size / GIB, 1):g} GiB" for size in sizes]
    wanted += [f"{job['energy']['joules'] / 3600:.3g} Wh", f"{job['charge']['charged_hours']:.2f} charged hours"]
    wanted += [f"{node['cpu']['efficiency'] * 100:.0f} %" for node in job["nodes"]]
    assert job["findings"]
    wanted += [finding[key] for finding in job["findings"] for key in ("id", "message")]
    wanted += [re.split(r":\s#", finding["advice"])[0] for finding in job["findings"]]
    wanted += job["request"].split("\n")
    for form in (" ".join(lab.call("job", 2).stdout.split()), html(lab, 2).text, pdf(lab, 2)):
        assert [words for words in wanted if words not in form] == []


@pytest.mark.parametrize("job", [1, 2, 3, 4, 5, 6, 8, 100])
def test_text_starts_with_the_answer_and_fits_80_columns(lab, job):
    lines = lab.call("job", job).stdout.splitlines()
    assert [line[:9].strip() for line in lines[:3]] == ["Verdict", "Cost", "Change"]
    assert max(columns(line) for line in lines if "#SBATCH" not in line) <= 80  # a line to paste is never broken


def test_only_a_terminal_that_can_show_them_gets_colour_and_sparklines(lab):
    _, rich = on_a_terminal(lab, "job", 1, LANG="en_US.UTF-8")
    assert "\x1b[" in rich
    assert max(map(columns, rich.splitlines())) <= 80
    assert re.search("CPU.* ▃+ +▃+▇+ ", rich)  # a quarter of the cores, a gap, and three quarters
    piped = lab.call("job", 2, env={"LANG": "en_US.UTF-8"}).stdout
    assert piped.isascii()
    assert "\x1b" not in piped
    for env in ({"NO_COLOR": "1"}, {"LC_ALL": "C"}, {"TERM": "dumb"}, {"LANG": ""}):
        assert on_a_terminal(lab, "job", 2, **{"LANG": "en_US.UTF-8"} | env) == (0, piped)
    assert on_a_terminal(lab, "job", 2, "--format", "pdf") == (2, "")


def test_names_stay_text(lab):
    spelled = '</text><script>&"\\x1b[2J\\u202e'
    page = html(lab, 4)
    assert page.text.count(spelled) >= 4
    assert "&lt;/text&gt;&lt;script&gt;" in page.figure("The busiest programs")
    assert "script" not in [tag for tag, _ in page.elements]
    assert spelled in pdf(lab, 4)
    _, shown = on_a_terminal(lab, "job", 4, LANG="C.UTF-8")
    assert spelled in shown
    assert "\x1b" not in re.sub("\x1b\\[\\d+m", "", shown) + page.source


def test_non_latin_names_print_properly(lab):
    assert FOREIGN in lab.call("job", 1).stdout
    assert FOREIGN in html(lab, 1).text
    assert FOREIGN.replace(" ", "") in pdf(lab, 1).replace(" ", "")


def test_the_html_needs_nothing_else_and_labels_what_is_shared(lab):
    page = html(lab, 1)
    assert [attributes for _, attributes in page.elements if {"style", "src"} & set(attributes)] == []
    assert [attributes["href"] for _, attributes in page.elements if "href" in attributes] == ["data:,"]
    assert "url(" not in page.source
    assert "traffic (MiB/s)" in page.figure("Network (whole node, shared)")
    assert "time since the start (min)" in page.figure("CPU")
    assert page.figure("CPU").count('class="wash') == 2  # one stretch on each side of the gap


def test_many_nodes_become_a_band_and_a_heat_map_that_name_the_outlier(lab):
    cpu = lab.server.json("/api/v1/jobs/lab/3/series")["runs"][0]["metrics"]["cpu_cores"]
    assert [cpu["lines"][place]["host"] for place in cpu["outliers"]] == ["node017"]
    page = html(lab, 3)
    assert re.findall(r"node\d+", page.figure("CPU")) == ["node017"]
    assert "node017" in page.figure("CPU by node")
    assert re.search("node017: CPU .*least busy of 24", lab.call("job", 3).stdout)
    assert "node024" in pdf(lab, 3)


def test_requeued_and_heterogeneous_jobs_show_each_run(lab):
    requeued = (5, "--user", "alice")
    assert re.search(
        "requeued, 10 min, CPU 25 %.*\n.*completed, 10 min, CPU 50 %", lab.call("job", *requeued).stdout
    )
    assert re.findall(r"Run \d of 2: \S+", html(lab, *requeued).text) == ["Run 1 of 2: 5", "Run 2 of 2: 5"]
    assert re.findall(r"Run \d of 2: (\S+)", pdf(lab, 6)) == ["6+0", "6+1"]


def test_an_array_is_charted_by_task(lab):
    page = html(lab, 100)
    assert page.figure("Run time by task").count("<circle") == 14
    assert "Run 1 of" not in page.text
    assert "100_13 failed" in page.text
    request = " ".join(lab.json("job", 100)["array"]["request"].split())
    for form in (" ".join(lab.call("job", 100).stdout.split()), page.text, pdf(lab, 100)):
        for words in ("13 completed, 1 failed", "Tasks 14", "time from 2 min to", "Failed 100_13", request):
            assert words in form


def test_the_report_says_why_seff_differs(lab):
    """One busy thread on each of 8 cores that have two."""
    for form in (lab.call("job", 10).stdout, html(lab, 10).text):
        assert "100 %" in form
        assert re.search("seff.*50 %|50 %.*seff", form, re.DOTALL)


def test_a_job_without_samples_has_no_charts(lab):
    assert "<figure" not in html(lab, 8).source
    assert "not measured" in pdf(lab, 8)


def test_without_the_right_to_read_samples_the_rest_is_still_shown(lab):
    lab.sql("""DO $$ BEGIN CREATE ROLE no_samples; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
               GRANT USAGE ON SCHEMA jobtally TO no_samples;
               GRANT SELECT ON ALL TABLES IN SCHEMA jobtally TO no_samples;
               REVOKE SELECT ON observation FROM no_samples""")
    done = lab.call("job", 1, "--format", "html", env={"PGOPTIONS": "-c role=no_samples"})
    assert "job 1 has no charts" in done.stderr
    assert "samples could not be read" in done.stdout
    assert "4 charged hours" in done.stdout


def test_without_pango_only_a_pdf_fails_and_says_why(lab):
    lab.write("libpangocairo-1.0.so.0", "")
    broken, path = {"LD_LIBRARY_PATH": str(lab.folder)}, lab.folder / "never.pdf"
    refused = lab.call("job", 1, "-o", path, env=broken, status=1).stderr
    assert "needs cairo and pango" in refused
    assert "--format html" in refused
    assert not path.exists()
    assert "<svg" in lab.call("job", 1, "--format", "html", env=broken).stdout
    assert "cairo" not in subprocess.run(["ldd", lab.program()], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("stored", [True, False])
def test_a_real_command_gets_charts_with_and_without_a_database(request, build, stored):
    site = request.getfixturevalue("site" if stored else "bare")
    env = {"SLURM_JOB_ID": "1"}  # so that no private database is started
    for name in ("run.html", "run.pdf"):
        site.call("run", "--report", site.folder / name, "--", site.workload, "spin", 0.3, env=env)
    written = (site.folder / "run.html").read_text()
    assert 'class="line' in Page(written).figure("CPU")
    assert html(site, 1).source == written
    assert "time since the start" in read_pdf(site.folder / "run.pdf")
