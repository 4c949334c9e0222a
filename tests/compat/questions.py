"""The questions that make_set.py asks about the site of sample_site.py. A set keeps its own copy."""

from urllib.parse import quote

from fixed_site import NOW
from sample_site import IMPORTS

SORTS = ("start", "elapsed", "charged_hours", "cpu_efficiency", "memory_efficiency", "gpu_utilization")
FILTERS = (
    "user=bob",
    "account=climate",
    "cluster=pbs",
    "partition=whole",
    "state=failed",
    "state=deadline",
    "state=running",
    "finding=low_cpu",
    "from=2026-11-30&to=2026-12-03",
    "period=last-month",
    "period=2026-Q1",
)
RUN = "cluster, raw_id, owner, ordinal"
VIEWS = {
    "runs": RUN,
    "daily_usage": f"{RUN}, day, class",
    "findings": f"{RUN}, finding",
    "ledger": "posted_at, cluster, raw_id, owner, started_at, day, class, charged_hours",
    "grants": "id",
}

COMMANDS = """\
job 100
job 305
job 305_2
job raw:305
job 400+1
job 501 --at 2026-06-01T00:00:00Z
job 1 --cluster lab
job mine --user erin
job 1
job 99999
jobs --limit 5
jobs --user alice --sort charged_hours --order asc --search sweep
usage
usage --by account,month --period 2026
user alice --period 2026-12
account climate --from 2026-12-08 --to 2026-12-15
cluster sim --period 2026-12
compare 600 604 608 612 120
audit
audit --against sim.txt
audit --against late.txt --cluster lab
doctor --skip slurm,pbs
set-aside list
rates show
token list
allocation grants
allocation accounts
allocation accounts physics
allocation balance
allocation balance climate
allocation check climate --user alice --hours 10 --gpu-hours 1
allocation check optics --hours 10
allocation check physics --user dmitri
allocation statement physics --period 2026-03
allocation statement science --period 2026-12
allocation statement science --as-of 2026-12-28T11:59:26Z
jobs --limit 3 --server $SERVER --token-file alice.token
job 305 --server $SERVER --token-file alice.token
usage --server $SERVER --token-file science.token
user alice --server $SERVER --token-file alice.token
compare 600 604 --server $SERVER --token-file alice.token
allocation balance --server $SERVER --token-file alice.token
allocation statement biology --server $SERVER --token-file science.token
allocation check optics --server $SERVER --token-file admin.token
"""
CSV_COMMANDS = """\
jobs --cluster sim --state failed
usage --by cluster,class
user bob
account biology
cluster
compare 600 604 612
set-aside list
"""
OTHER_COMMANDS = """\
export
export --cluster sim --finding idle_gpu
export --format xdmod
export --format js1
job 100 --format text
job 100 --format html
login --user alice
"""
ROUTES = """\
jobs?limit=1000
jobs?limit=1000&format=csv
jobs?cluster=nowhere
jobs?sort=nothing
jobs?unknown=1
jobs/102
jobs/sim/305
jobs/sim/400
jobs/pbs/12%5B%5D
jobs/text/12
jobs/text/22
jobs/json/12
jobs/json/19
jobs/jobcomp/19
jobs/sim/501?at=2026-06-01T00:00:00Z
jobs/sim/99999
jobs/sim/100?format=html
jobs/sim/100/series
jobs/sim/101/series?points=7
jobs/sim/113/series?points=5
jobs/sim/121/series?points=3
jobs/sim/500/series?points=4
jobs/sim/800/series?points=4
jobs/lab/1/series?points=12
jobs/local/ranks/series?points=2
compare?id=600,604,608,612,500
compare?id=100,101&format=csv
usage?by=day&period=2026-03
usage?by=day,cluster
usage?by=user,account,cluster,partition,class,month
usage?by=month&format=csv
usage?period=2026-Q1
users/bob
users/alice?period=last-month
users/alice?format=csv
accounts/climate?period=2026-Q4
accounts/optics?format=csv
clusters
clusters?period=2026-12
clusters/sim?from=2026-12-11&to=2026-12-21
clusters/sim?format=csv
allocations/grants
allocations/grants?account=biology&format=csv
allocations/accounts
allocations/accounts?format=csv
allocations/balances
allocations/balances?format=csv
allocations/burn-down
allocations/burn-down?account=climate
allocations/statement?account=climate&from=2026-11-01&to=2026-12-10
allocations/check?account=biology&user=bob&hours=5
rates
rates?format=csv
export?cluster=pbs
export?cluster=sim&format=csv
export?cluster=lab&format=xdmod
export?user=bob&format=js1
audit
audit?format=csv
silent-nodes
silent-nodes?format=csv
"""
GUARDED_ROUTES = """\
usage?by=user,account
jobs/sim/102
allocations/balances
allocations/accounts
allocations/statement?account=climate
silent-nodes
"""
PAGES = """\
/?cluster=lab
/jobs/sim/500?user=alice
/compare?id=600,604
/user?user=bob
/account?account=climate
/usage?by=account
/allocations?account=climate
/cluster?period=all
/waste?period=2026-12
/nodes?
/audit?
"""


def about_the_site(jobs):
    """These change nothing. `jobs` is the list of all jobs."""
    questions = [f"jobtally {line} --format json" for line in COMMANDS.splitlines()]
    questions += [f"jobtally {line} --format csv" for line in CSV_COMMANDS.splitlines()]
    questions += [f"jobtally {line}" for line in OTHER_COMMANDS.splitlines()]
    questions += [f"GET /api/v1/{line}" for line in ROUTES.splitlines()]
    for job in jobs:
        if job["cluster"] not in ("json", "jobcomp"):  # These are the same jobs as in "text", and are in the list.
            questions.append(f"GET /api/v1/jobs/{job['cluster']}/{quote(job['job_id'])}")
    questions += [f"GET /api/v1/usage?by=cluster&{query}" for query in FILTERS]
    questions += [f"PAGES /api/v1/jobs?{query}" for query in (*FILTERS, "search=SCAL", "order=asc&cluster=sim")]
    questions += [f"PAGES /api/v1/jobs?cluster=sim&limit=25&sort={key}" for key in SORTS]
    for token in ("alice", "science", "portal:bob"):
        questions += [f"GET /api/v1/{line} as {token}" for line in GUARDED_ROUTES.splitlines()]
    questions += [f"GET /api/v1/usage as {token}" for token in ("portal", "expired", "revoked", "nobody")]
    for page in PAGES.splitlines():
        questions += [f"GET {page}".rstrip("?"), f"GET {page}&format=csv".replace("?&", "?")]
    questions += ["POST /api/v1/login as alice", "GET /healthz", "GET /readyz", "GET /metrics", "GET /web.js"]
    questions += [f"SQL SELECT * FROM jobtally_views.{view} ORDER BY {order}" for view, order in VIEWS.items()]
    return list(dict.fromkeys(questions))


def repeating_the_input():
    """These follow the others, in order. Input that comes again is known, and so is a departed user."""
    commands = [f"import {arguments}" for arguments in (*IMPORTS, "jobcomp.txt")]
    commands += ["set-aside replay", "pseudonymise bob", "usage --by cluster"]
    commands += ["import late.txt --cluster lab", "job 9 --cluster lab"]
    return [f"{NOW} jobtally {command} --format json" for command in commands]


def about_names(commands):
    """These need no data."""
    questions = [f"HELP jobtally{suffix}" for suffix in ("", "-collector", "-ingest", "-mail")]
    questions += [f"HELP jobtally {command}" for command in commands]
    questions += [f"jobtally --check-config --config {name}.conf" for name in ("every-setting", "unknown-setting")]
    return [*questions, "jobtally serve --routes", "GET /api/v1/openapi.json as nobody"]


def about_files(folder):
    """These read records from files, with no database."""
    spool = " ".join(sorted(str(path.relative_to(folder)) for path in folder.glob("collected/*.jtr")))
    return [f"jobtally export {spool}", "jobtally job kept --home user-home --format json"]
