"""books_speed.py BUILD [RUNS]: balances, checks and the other allocation commands, and how their times grow with
the accounts and grants. Questions are timed through `jobtally serve`, and changes as commands."""

import statistics
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from support.crowd import DAY, Crowd, write_sacct
from support.fixtures import scratch_site
from support.web import Server

# For each set of grants: the accounts that get one, and its size as a multiple of what was used beneath them.
SETS = {
    "a grant on the root": {"root": 3},
    "and on every account": {"root": 3, "leaf": 0.9},
    "and on two levels between": {"root": 3, "faculty": 0.05, "group": 0.1, "leaf": 0.9},
}
# Grants are entered in SQL, since thousands of commands would take minutes. Each level expires at another time.
ADD_GRANTS = """
INSERT INTO allocation (account, unit, amount_us, from_day, to_day, granted_by)
SELECT name, unit, least(greatest(us * {share}, 1e10), 9e18), (SELECT min(day) FROM ledger),
       current_date + {days}, 'bench'
FROM (SELECT {name} AS name, sum(charged_us) AS charged_us, sum(gpu_ms) * 1000 AS gpu_us
      FROM (SELECT account, sum(charged_us) AS charged_us, sum(gpu_ms) AS gpu_ms FROM ledger GROUP BY 1) leaf
      JOIN account_parents(NULL) g USING (account) JOIN account_parents(NULL) f ON f.account = g.name
      GROUP BY 1) used,
     LATERAL (VALUES ('charged_hours', charged_us), ('gpu_hours', gpu_us)) units (unit, us)
WHERE us > 0"""
LEVELS = {
    "root": ("'root'", 400),
    "faculty": ("f.name", 100),
    "group": ("g.name", 300),
    "leaf": ("leaf.account", 200),
}
# Stands in for a job that has just ended: the cache lacks it until ingest's next update.
LAG = "INSERT INTO balance_change VALUES (3.6e9, 0)"


def median_ms(action):
    """What is slow is done less often. The first time only warms up."""
    times = []
    while len(times) < 2 or (len(times) < 15 and sum(times) < 500):
        began = time.perf_counter()
        action()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times[1:])


class Books:
    def __init__(self, site):
        self.site, self.figures = site, {}
        self.server = Server(site, "--request-rate", 100_000, "--query-timeout", "10m", role="serve")
        self.connection = self.server.connect()

    def show(self, what, ms, most=None):
        self.figures[what] = ms
        verdict = "" if most is None else f"  under {most}: {'met' if ms < most else 'MISSED'}"
        print(f"{what:72} {ms:8.1f} ms{verdict}", flush=True)

    def get(self, path, token=None):
        headers = {"Authorization": f"Bearer {token or self.server.admin}"}
        self.connection.request("GET", f"/api/v1/allocations/{path}", headers=headers)
        reply = self.connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body
        return body

    def ask(self, what, path, most=None, token=None):
        self.show(what, median_ms(lambda: self.get(path, token)), most)

    def change(self, what, *arguments, **options):
        self.site.sql("UPDATE balance_state SET cache_again_at = '-infinity'")  # so that it pays for the cache
        began = time.perf_counter()
        self.site.call("allocation", *arguments, **options)
        self.show(what, (time.perf_counter() - began) * 1000)


def tree_of(accounts):
    """As sacctmgr prints it. Ten accounts to a group, and ten groups to a faculty."""
    parents = {}
    for n, account in enumerate(accounts):
        parents |= {
            account: f"group{n // 10}",
            f"group{n // 10}": f"faculty{n // 100}",
            f"faculty{n // 100}": "root",
        }
    lines = [f"{account}|{parent}|" for account, parent in parents.items()]
    lines += [f"{account}||member{n}" for n, account in enumerate(accounts)]
    return "\n".join(["Account|ParentName|User", *lines, ""])


def load_tree(books, accounts):
    books.change("loading the tree", "import", "-", input=tree_of(accounts))
    books.site.call("allocation", "account", "root", "--coordinators", "dean")


def time_set(books, name, account):
    check = f"check?account={account}&hours=1&gpu-hours=1"
    books.ask(f"{name}: all balances", "balances", 500)
    books.ask(f"{name}: one balance", f"balances?account={account}", 10)
    books.ask(f"{name}: check", check, 10)
    cached = books.get("balances")
    books.site.sql(LAG)
    assert books.get("balances") == cached
    books.ask(f"{name}: all balances, while jobs end", "balances", 500)
    books.ask(f"{name}: one balance, while jobs end", f"balances?account={account}")
    books.ask(f"{name}: check, while jobs end", check, 10)


def time_commands(books, account):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    books.change("a grant", "grant", account, "--hours", 1, "--period", datetime.now(UTC).year)
    books.change("a move in the tree", "account", account, "--parent", "group1")
    for who, user in (("a member", "member0"), ("the root's coordinator", "dean")):
        token = books.server.token(user, "--user", user)
        for path in ("accounts", "grants", "balances"):
            books.ask(f"the {path} of {who}", path, token=token)
    books.ask("all accounts", "accounts")
    books.ask("all grants", "grants")
    books.ask("a burn-down", f"burn-down?account={account}")
    books.ask("an account's statement", f"statement?account={account}")
    books.ask("an account's statement, as of a time", f"statement?account={account}&as-of={now}")
    books.ask("the root's statement", "statement?account=root")


def measure(site):
    """Takes a site that has runs and no accounts or grants. Prints the times, and returns them by name."""
    books = Books(site)
    accounts = site.sql("SELECT DISTINCT account FROM ledger_month ORDER BY 1").splitlines()
    load_tree(books, accounts)
    granted = set()
    for name, levels in SETS.items():
        for level in sorted(levels.keys() - granted):
            site.sql(ADD_GRANTS.format(share=levels[level], name=LEVELS[level][0], days=LEVELS[level][1]))
        granted |= levels.keys()
        site.call("init")  # which updates the cache
        time_set(books, name, accounts[0])
    time_commands(books, accounts[0])
    books.server.daemon.stop()
    return books.figures


def measure_at(build, runs, users):
    with scratch_site(build) as site:
        site.call("init")
        site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
        year = Crowd(1, users, accounts=users * 4 // 5).runs(runs, int(time.time()) - 372 * DAY, 365 * DAY)
        site.call("import", write_sacct(site.folder / "year.txt", year))
        print(f"\n{runs} runs of {users} users")
        return measure(site)


def main(build, runs):
    small, large = (measure_at(build, runs, users) for users in (1000, 10_000))
    print("\nWith ten times the accounts and grants:")
    for what, ms in small.items():
        growth, most = large[what] / ms, 3 if "check" in what else 12
        print(f"{what:72} {growth:8.1f} times  at most {most}: {'met' if growth <= most else 'MISSED'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 500_000)
