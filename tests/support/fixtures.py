import itertools
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.kafka import MockKafka
from support.rig import Rig
from support.site import TOOLS, Site, psql

_database_numbers = itertools.count()


@contextmanager
def scratch_site(build):
    # Not /tmp, which may be a tmpfs: there, files count as memory and cause no storage I/O.
    folder = Path(tempfile.mkdtemp(prefix="jobtally-test-", dir="/var/tmp"))
    try:
        with closing(Site(build, folder)) as site:
            yield site
    finally:
        shutil.rmtree(folder)


@pytest.fixture
def bare(build):
    """A site with no database configured."""
    with scratch_site(build) as site:
        yield site


@pytest.fixture(scope="session")
def postgres(request):
    """A real PostgreSQL on a Unix socket. Gives a function that makes an empty database and returns its URI."""
    with scratch_site(Path(request.config.getoption("build")).resolve()) as host:
        host.call("init")
        uri = host.json("local", "status")["uri"]
        psql(uri, "ALTER SYSTEM SET fsync = off")  # the tests that crash a server have their own
        psql(uri, "SELECT pg_reload_conf()")

        def create(options=""):
            name = f"test{next(_database_numbers)}"
            psql(uri, f"CREATE DATABASE {name} {options}")
            return uri.replace("/postgres?", f"/{name}?")

        yield create


@pytest.fixture(scope="session")
def make_site(build, postgres):
    @contextmanager
    def make():
        with scratch_site(build) as site:
            uri = site.env["JOBTALLY_DATABASE"] = postgres()
            site.call("init")
            yield site
        # Files that are deleted soon never reach the disk, which makes the whole run quicker.
        name = re.search(r"/(test\d+)\?", uri)[1]
        psql(uri.replace(f"/{name}?", "/postgres?"), f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    return make


@pytest.fixture
def site(make_site):
    """A site with a database of its own."""
    with make_site() as site:
        yield site


@pytest.fixture
def mock_kafka(build):
    with closing(MockKafka(build)) as broker:
        yield broker


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def slurm_tier(root):
    if not all(map(shutil.which, ("sbatch", "fio"))) or not Path("/sys/fs/cgroup/freezer").exists():
        pytest.skip("the Slurm tier needs Slurm's packages, fio, and cgroup v1 controllers")


@pytest.fixture(scope="session")
def cgroup2_vm():
    """Gives a function that runs a command in an emulated machine, which keeps what is written under `folder`."""
    kernel = subprocess.run([TOOLS / "fetch-kernel"], capture_output=True, text=True)
    if kernel.returncode or not shutil.which("qemu-system-x86_64"):
        pytest.skip(f"a machine with cgroup v2 needs QEMU and Debian's kernel: {kernel.stderr}")
    usual = {"kernel_root": kernel.stdout.strip(), "timeout": "3000"}

    def run(folder, *command, **settings):
        env = os.environ | {f"CGROUP2_VM_{key.upper()}": value for key, value in (usual | settings).items()}
        subprocess.run([TOOLS / "cgroup2-vm", *map(str, command)], cwd=folder, env=env, check=True)

    return run


@contextmanager
def new_cpu_cgroup():
    """A new cgroup beneath our own. Gives its cgroup.procs, and a function that reads its CPU seconds."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_1 = next((path for controllers, path in own.items() if "cpuacct" in controllers), None)
    parent = f"/sys/fs/cgroup/cpuacct{version_1}" if version_1 else f"/sys/fs/cgroup{own['']}"
    try:
        folder = Path(tempfile.mkdtemp(prefix="jobtally-test-", dir=parent))
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")

    def seconds():
        if version_1:
            return int((folder / "cpuacct.usage").read_text()) / 1e9
        return int((folder / "cpu.stat").read_text().split()[1]) / 1e6

    try:
        yield folder / "cgroup.procs", seconds
    finally:
        folder.rmdir()


@pytest.fixture
def cpu_cgroup(root):
    with new_cpu_cgroup() as cgroup:
        yield cgroup


@pytest.fixture(scope="session")
def namespaces(root):
    if subprocess.run(["unshare", "--mount", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("cannot make mount and host-name namespaces")


@pytest.fixture
def rig(bare):
    rig = Rig(bare)
    yield rig
    for driver in rig.drivers:
        driver.close()
