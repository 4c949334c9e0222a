"""Open MPI over hosts that are namespaces."""

import os
import shutil
import subprocess

import pytest

NOBODY = 65534
LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]

# Each rank says where it ran and what its own clock counted.
APP = r"""
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    int rank;
    char host[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (clock_t until = clock() + (rank + 1) * CLOCKS_PER_SEC / 10; clock() < until;)
        ;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    gethostname(host, sizeof host);
    printf("%d %s %d %f\n", rank, host, getuid(), (double)clock() / CLOCKS_PER_SEC);
    fflush(stdout);
    _exit(0);
}
"""

# Stands in for ssh: a host is a name in a namespace of its own, entered as a user without rights.
AGENT = f"""#!/bin/sh
host=$1
shift
exec unshare --uts sh -c 'hostname "$0" && exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \\
    env HOME="$JOBTALLY_HOME" OMPI_MCA_orte_tmpdir_base="$JOBTALLY_HOME" sh -c "$1"' "$host" "$*"
"""


def prepare_mpi(site):
    """Sets the site's variables for mpirun, and returns an MPI program."""
    if not shutil.which("mpicc"):
        pytest.skip("the Open MPI tier needs mpicc and mpirun")
    app, agent = site.folder / "app", site.write("agent", AGENT)
    agent.chmod(0o755)
    subprocess.run(["mpicc", site.write("app.c", APP), "-o", app], check=True)
    site.home.mkdir()
    os.chown(site.home, NOBODY, NOBODY)
    settings = {"plm_rsh_agent": agent, "plm_rsh_no_tree_spawn": 1, "routed": "direct", "pml": "ob1"}
    settings |= {"btl": "self,tcp", "oob_tcp_if_include": "lo", "btl_tcp_if_include": "lo"}
    settings |= {"mpi_yield_when_idle": 1, "orte_tmpdir_base": site.home}
    site.env |= {f"OMPI_MCA_{name}": str(value) for name, value in settings.items()}
    site.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return app


def ranks_said(output):
    """Each rank's host, uid and CPU seconds."""
    return {int(rank): (host, int(uid), float(cpu)) for rank, host, uid, cpu in map(str.split, output.splitlines())}
