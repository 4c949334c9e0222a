"""make_set.py BUILD NAME: saves what the programs in BUILD store and answer, as tests/compat/NAME.

Run it through `make compat-set` at each release, and never change a set afterwards.
"""

import io
import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import questions
import sample_site
from answers import Asker, without
from fixed_site import fixed_postgres

from support.fixtures import scratch_site
from support.site import MIB, wait_for
from support.stand_ins import CgroupTree

FINDING_SETTINGS = """\
[kafka]
security.protocol = plaintext
[finding stalled]
for = 10m
above = 20%
[finding idle_node]
below_cores = 0.02
[finding idle_gpu]
below = 0.1%
for = 10m
[finding gpu_idle_tail]
above = 25%
[finding throttled]
above = 25%
[finding oversubscribed]
threads_per_cpu = 1.5
[finding metadata_heavy]
per_second = 1000
[finding io_bound]
above = 30%
[finding imbalance]
below = 70%
[finding low_gpu]
below = 25%
critical_below = 10%
[finding serial_job]
least_cores = 2
[finding low_cpu]
below = 65%
critical_below = 30%
[finding memory_growth]
above = 10%
[finding memory_near_limit]
above = 90%
[finding memory_overrequest]
below = 50%
spare = 1G
[finding time_overrequest]
below = 20%
spare = 1h
[finding out_of_memory]
enabled = yes
[finding cpu_job_on_apu]
link = https://example.org/apu
[finding timeout]
enabled = no
"""


def settings_files(build):
    names = re.findall(r"(?m)^\\fB(\w+)\\fR = ", (build / "man/jobtally.conf.5").read_text())
    every = "".join(f"{name} =\n" for name in dict.fromkeys(names))
    return {"every-setting.conf": every + FINDING_SETTINGS, "unknown-setting.conf": "no_such_setting =\n"}


def collected_spool(site, postgres):
    """Has the release's own collector write a spool, while the clock is moved on."""
    tree = CgroupTree(site.folder / "cgroup", 2)
    tree.set(50, 7.5, anonymous=64 * MIB, peak=64 * MIB)
    flags = ["--cgroup-root", tree.root, "--hook-dir", site.folder / "hooks", "--spool", site.spool]
    flags += ["--sysfs-root", site.folder / "none", "--cluster", "lab", "--host", "n5", "--ship-interval", "1s"]
    postgres.set_time("2026-12-20T12:00:00+00:00")
    collector = site.start("jobtally-collector", *flags, under=["env", *map("=".join, postgres.env.items())])

    def spooled():
        later = postgres.clock.stat().st_mtime + 0.06
        os.utime(postgres.clock, (later, later))
        files = sorted(site.spool.glob("*.jtr"))
        return site.call("export", *files).stdout if files else ""

    wait_for(lambda: "7500000" in spooled(), "a sample")
    tree.remove(50)
    wait_for(lambda: re.search(r'"ended": ?true', spooled()), "the job's end")
    collector.stop()
    paths = sorted(site.spool.glob("*.jtr"))
    return {f"{folder}/{path.name}": path.read_bytes() for path in paths for folder in ("spool", "collected")}


def own_runs(site, records):
    """A spool file's owner is the runs' owner, so they travel as lines of an export, which can name another."""
    path = site.folder / "own.jtr"
    path.write_bytes(records)
    text = site.call("export", path).stdout
    return {"own.jsonl": re.sub(r'"owner": ?"[^"]*"', '"owner":"erin"', text)}


def home_files(site):
    """What `jobtally run` leaves for a user who has no database."""
    site.call("run", "--job", "kept", "--cpus", 1, "--", "sh", "-c", "sleep 0.3; exit 3", status=3)
    return {
        f"user-home/{path.relative_to(site.home)}": path.read_bytes() for path in site.home.glob("runs/*/*.jtr")
    }


def write_archive(path, files):
    with tarfile.open(path, "w:xz") as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def write_inputs(path, build, postgres):
    files = sample_site.files() | settings_files(build)
    with scratch_site(build) as site:
        files |= collected_spool(site, postgres) | own_runs(site, files.pop("own.jtr")) | home_files(site)
    write_archive(path, files)


def dump(site):
    command = ["pg_dump", "--no-owner", "--no-privileges", site.env["JOBTALLY_DATABASE"]]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^\\(un)?restrict .*\n", "", text)  # Older releases of psql do not know these.


def record(site, postgres, folder):
    asker = Asker(site)
    answers = {"history": asker.replay(postgres, sample_site.HISTORY)}
    for line, answer in answers["history"].items():
        assert answer["status"] == 0 or "stream-3" in line, (line, answer)
    assert site.sql("SELECT count(DISTINCT detailed_since IS NULL) FROM segment") == "2"
    assert site.sql("SELECT count(*) FROM unmerged_chunk") != "0"
    for name, text in (("database.sql", dump(site)), ("export.jsonl", site.call("export").stdout)):
        text = text.replace(str(site.folder), "/var/lib/jobtally")
        (folder / f"{name}.xz").write_bytes(lzma.compress(text.encode()))
    with asker.serving():
        answers["site"] = asker.ask_all(questions.about_the_site(site.json("jobs", "--limit", 1000)["jobs"]))
        answers["names"] = asker.ask_all(questions.about_names(asker.ask("HELP jobtally")["commands"]))
    answers["repeats"] = asker.replay(postgres, questions.repeating_the_input())
    del site.env["JOBTALLY_DATABASE"]
    answers["files"] = asker.ask_all(questions.about_files(site.folder))
    answers["tokens"] = {path.name: path.read_text() for path in sorted(site.folder.glob("*.token"))}
    text = json.dumps(without(answers, {"stderr"}), indent=1, ensure_ascii=False)
    (folder / "answers.json.xz").write_bytes(lzma.compress(text.encode()))


def main(build, name):
    build = Path(build).resolve()
    folder = Path(__file__).parent / name
    if folder.exists():
        sys.exit(f"{folder} exists, and a set never changes")
    folder.mkdir()
    with fixed_postgres(build) as postgres:
        write_inputs(folder / "inputs.tar.xz", build, postgres)
        with postgres.site(build, folder / "inputs.tar.xz") as site:
            record(site, postgres, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
