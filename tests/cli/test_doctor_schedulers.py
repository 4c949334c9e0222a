"""`jobtally doctor` on the Slurm lab's own configuration files, and on STAND-INS for PBS's."""

import json
import re
import shutil
import subprocess

import pytest

from support.doctor import assert_fails, assert_is, configure, examine
from support.site import ROOT, TOOLS
from support.stand_ins import put

PLUG_IN = "optional /usr/lib/jobtally/jobtally.so"


@pytest.fixture
def etc(bare):
    subprocess.run(["env", f"SLURM_LAB_SPANK={PLUG_IN}", TOOLS / "slurm-lab", "config", bare.folder], check=True)
    configure(bare, "ingest.conf", "sacct = sacct")
    bare.env["SLURM_CONF"] = str(bare.folder / "etc/slurm.conf")
    return bare.folder / "etc"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("slurm", "TRES=gres/gpu", "TRES=gres/gpu:fake,gres/gpumem", "Add gres/gpu to AccountingStorageTRES"),
        ("slurm", "AccountingStorageTRES", "#AccountingStorageTRES", "GPUs are not tracked"),
        ("slurm", "proctrack/cgroup", "proctrack/linuxproc", "ProctrackType=proctrack/cgroup"),
        ("slurm", "gather/cgroup", "gather/linux", "JobAcctGatherType=jobacct_gather/cgroup"),
        ("slurm", "task/cgroup", "task/affinity", "Add task/cgroup"),
        ("slurm", "Flags=Contain", "Flags=Alloc # Contain", "no extern step"),
        ("slurm", "storage/slurmdbd", "storage/none", "Run slurmdbd"),
        ("slurm", "=associations", "=associations,nojobs", "Take nojobs out"),
        ("slurm", "=associations", "=nosteps,associations", "Take nosteps out"),
        ("cgroup", "ConstrainCores=yes", "ConstrainCores=no", "ConstrainCores=yes"),
        ("cgroup", "ConstrainRAMSpace=yes", "", "ConstrainRAMSpace=yes"),
        ("cgroup", "ConstrainDevices=yes", "", "ConstrainDevices=yes"),
        ("cgroup", "cgroup/v1", "disabled", "cgroups are disabled"),
        ("plugstack", "optional", "# optional", "which GPUs a job has"),
        ("slurm", "TaskPlugin=task/cgroup", 'taskplugin = "affinity,CGROUP"\r', None),
        ("slurm", "Flags=Contain", "Flags=Alloc,\\\nX11", None),
        ("slurm", "ProctrackType=proctrack/cgroup", "", None),
    ],
)
def test_each_setting_of_slurms_that_loses_data(bare, etc, name, old, new, complaint):
    edit(etc / f"{name}.conf", old, new)
    check = examine(bare)["slurm"]
    assert_fails(check, complaint) if complaint else assert_is(check, "ok")


def test_the_shipped_lines_are_the_recipes_and_satisfy_the_doctor(bare):
    etc = shutil.copytree(ROOT / "deploy/slurm", bare.folder / "etc")
    shipped = re.findall(r"^\w+=\S+", (etc / "slurm.conf").read_text() + (etc / "cgroup.conf").read_text(), re.M)
    first_step = (ROOT / "docs/admins/slurm.md").read_text().split("\n## ")[1]
    assert sorted(re.findall(r"`(\w+=\S+)`", "".join(re.findall(r"^\|.*", first_step, re.M)))) == sorted(shipped)
    with (etc / "slurm.conf").open("a") as conf:
        conf.write("GresTypes=gpu\nAccountingStorageType=accounting_storage/slurmdbd\n")
    assert_is(examine(bare, env={"SLURM_CONF": str(etc / "slurm.conf")})["slurm"], "ok")


def test_what_a_cluster_does_not_need_is_not_asked_of_it(bare, etc):
    assert_is(examine(bare)["slurm"], "ok")
    for old, new in (("GresTypes=gpu", ""), ("TRES=gres/gpu", "TRES=cpu"), ("gather/cgroup", "gather/linux")):
        edit(etc / "slurm.conf", old, new)
    edit(etc / "cgroup.conf", "cgroup/v1", "cgroup/v2")
    edit(etc / "cgroup.conf", "ConstrainDevices=yes", "")
    edit(etc / "slurm.conf", "storage/slurmdbd", "storage/none")
    (etc / "plugstack.conf").unlink()
    configure(bare, "ingest.conf", "follow = jobcomp.txt")
    assert_fails(examine(bare)["slurm"], "any user can forge records", "completion script")
    with (etc / "slurm.conf").open("a") as conf:
        conf.write("JobCompType=jobcomp/script\nJobCompLoc=/usr/libexec/jobtally/slurm-jobcomp\n")
    assert_fails(examine(bare)["slurm"], "Set cluster = lab")
    configure(bare, "ingest.conf", "cluster = lab")
    assert_fails(examine(bare)["slurm"], "Set follow = ")
    configure(bare, "ingest.conf", "follow = jobcomp.jsonl\ncluster = lab")
    assert_is(examine(bare)["slurm"], "ok")


def test_included_files_count_and_one_that_is_missing_passes_nothing(bare, etc):
    edit(etc / "slurm.conf", "PrologFlags=Contain", "Include more/%c.conf")
    assert_is(examine(bare)["slurm"], "unknown", "more/lab.conf")
    put(etc / "more/lab.conf", "PrologFlags=Contain")
    (etc / "plugstack.conf").rename(etc / "more/ours.plug")
    put(etc / "plugstack.conf", "include more/*.plug")
    assert_is(examine(bare)["slurm"], "ok")
    put(etc / "more/lab.conf", "include lab.conf\ninclude lab.conf")
    assert_is(examine(bare)["slurm"], "unknown", "includes itself")


def test_the_collector_finds_the_clusters_name_in_an_included_file(bare, etc):
    edit(etc / "slurm.conf", "ClusterName=lab", "include missing.conf\ninclude name.conf")
    put(etc / "name.conf", "ClusterName=Viper # not ClusterName=other")
    flags = ["--once", "--cgroup-root", bare.spool, "--hook-dir", bare.spool]
    assert json.loads(bare.call(*flags, program="jobtally-collector").stdout)["cluster"] == "viper"


def test_the_prolog_hook_serves_for_the_plug_in(bare, etc):
    (etc / "plugstack.conf").write_text("")
    edit(etc / "slurm.conf", "PrologFlags", f"Prolog={etc}/prolog.d/*\nPrologFlags")
    assert_is(examine(bare)["slurm"], "unknown", "is not on this host")
    put(etc / "prolog.d/10-site", "#!/bin/sh\n# /usr/libexec/jobtally/slurm-prolog")
    assert_fails(examine(bare)["slurm"], "neither the plug-in nor the Prolog")
    shutil.copy(ROOT / "collector/hooks/slurm-prolog", etc / "prolog.d/20-ours")
    assert_is(examine(bare)["slurm"], "ok")


def test_a_collector_that_calls_the_cluster_something_else(bare, etc):
    configure(bare, "collector.conf", "cluster = Lab")
    assert_fails(examine(bare)["slurm"], "calls the cluster Lab and Slurm calls it lab")


@pytest.fixture
def hooks(bare):
    """The server's, with the attributes that OpenPBS ships, once pbs_cgroups is enabled."""
    folder = bare.folder / "pbs/server_priv/hooks"
    put(folder / "pbs_cgroups.HK", "type=site\nenabled=true\nevent=execjob_begin,execjob_epilogue\norder=100")
    controllers = {name: {"enabled": name != "devices"} for name in ("cpuacct", "cpuset", "devices", "memory")}
    put(folder / "pbs_cgroups.CF", json.dumps({"cgroup_prefix": "pbs_jobs", "cgroup": controllers}))
    put(folder / "jobtally.HK", "hook_name=jobtally\nevent=execjob_begin,execjob_epilogue\norder=50")
    put(folder / "jobtally_guard.HK", "hook_name=jobtally_guard\nevent=queuejob,modifyjob")
    (folder.parent / "accounting").mkdir()
    configure(bare, "ingest.conf", f"follow = {folder.parent}/accounting/")
    configure(bare, "collector.conf", f"scheduler = pbs\npbs_home = {bare.folder}/pbs")
    return folder


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("pbs_cgroups.HK", "enabled=true", "enabled=false", "set hook jobtally event -= execjob_epilogue"),
        ("pbs_cgroups.CF", '"cpuacct": {"enabled": true', '"cpuacct": {"enabled": false', "cgroup.cpuacct.enabled"),
        ("jobtally.HK", "order=50", "order=100", "set hook jobtally order = 50"),
        ("jobtally.HK", "order=50", "enabled=false", "set hook jobtally enabled = true"),
        ("jobtally.HK", ",execjob_epilogue", "", "set hook jobtally event += execjob_epilogue"),
        ("jobtally.HK", "execjob_begin,", "", "set hook jobtally event += execjob_begin"),
        ("jobtally_guard.HK", ",modifyjob", "", "can forge accounting records"),
        ("jobtally_guard.HK", "event=", "enabled=false\nevent=", "can forge accounting records"),
    ],
)
def test_each_setting_of_pbss_that_loses_data(bare, hooks, name, old, new, complaint):
    edit(hooks / name, old, new)
    assert_fails(examine(bare)["pbs"], complaint)


def test_no_advice_on_pbs_holds_or_confines_jobs(bare, hooks):
    for controller in ("cpuset", "memory"):
        edit(hooks / "pbs_cgroups.CF", f'"{controller}": {{"enabled": true', f'"{controller}": {{"enabled": false')
    assert_is(examine(bare)["pbs"], "ok")
    edit(hooks / "pbs_cgroups.HK", "enabled=true", "enabled=false")
    edit(hooks / "jobtally.HK", ",execjob_epilogue", "")
    assert_is(examine(bare)["pbs"], "ok")


def test_pbs_cgroups_must_name_gpus_where_pbs_counts_them(bare, hooks):
    put(hooks.parent / "resourcedef", "label type=string\nngpus type=long flag=hn")
    assert_fails(examine(bare)["pbs"], "cgroup.devices.enabled", "do not ask for ngpus")
    edit(hooks / "pbs_cgroups.CF", "false", "true")
    assert_is(examine(bare)["pbs"], "ok")


def test_pbs_on_its_server_on_a_node_and_elsewhere(bare, hooks):
    checks = examine(bare)
    assert (checks["pbs"]["status"], checks["slurm"]["status"]) == ("ok", "skipped")
    configure(bare, "ingest.conf", f"follow = {bare.spool}")
    assert_fails(examine(bare)["pbs"], f"Set follow = {hooks.parent}/accounting")
    hooks = hooks.parent.rename(bare.folder / "pbs/mom_priv") / "hooks"
    assert_is(examine(bare)["pbs"], "ok", "mom_priv/hooks")
    put(hooks / "pbs_cgroups.CF", "{")
    assert_is(examine(bare)["pbs"], "unknown", "pbs_cgroups.CF:2")
    for file in hooks.iterdir():
        file.unlink()
    assert_fails(examine(bare)["pbs"], "there is no hook jobtally")
    hooks.rmdir()
    assert_is(examine(bare)["pbs"], "unknown", "cannot read")
    configure(bare, "collector.conf", "scheduler = pbs")
    assert_is(examine(bare)["pbs"], "unknown", "no pbs.conf")
