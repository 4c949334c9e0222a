"""Random histories of a site's books, against a plain draw-down by day and account. Runs last whole hours, so that
the reference needs only integers."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.stand_ins import account_for, row

HOUR = 3600
US = HOUR * 1_000_000  # the ledger's units in an hour
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"  # where it is about noon, so that midnight cannot come
MIDNIGHT = datetime.now(ZoneInfo(ZONE)).replace(hour=0, minute=0, second=0, microsecond=0)
ACCOUNTS = ["root", "m", "b", "x", "a", "z", "c", "n"]  # a parent comes before its children
UNITS = {"charged_hours": "--hours", "gpu_hours": "--gpu-hours"}
REFUSE = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no room'; END $$"


def date(day):
    return None if day is None else str(MIDNIGHT.date() + timedelta(days=day))


@dataclass
class Grant:
    id: int
    account: str
    unit: str
    amount: int
    first: int
    end: int


@dataclass
class Run:
    account: str
    start: int  # in hours from the start of today
    hours: int
    cpus: int
    gpus: int
    running: bool
    refunded_to: str = ""

    def days(self, unit):
        size = self.cpus if unit == "charged_hours" else self.gpus
        return [(hour // 24, size * US) for hour in range(self.start, self.start + self.hours)]


class Reference:
    """The draw-down of one unit. Days count from today."""

    def __init__(self, history, unit):
        self.unit = unit
        self.grants = [grant for grant in history.grants if grant.unit == unit]
        self.lists = {account: self.grants_of(account, history.parents) for account in sorted(ACCOUNTS)}
        self.use = Counter()
        for run in history.runs.values():
            for day, amount in run.days(unit):
                self.use[run.running, day, run.account] += amount
                if run.refunded_to and unit == "charged_hours":
                    self.use[False, day, run.refunded_to] -= amount

    def grants_of(self, account, parents):
        line = [account]
        while line[-1] in parents:
            line.append(parents[line[-1]])
        found = [grant for grant in self.grants if grant.account in line]
        return sorted(found, key=lambda grant: (grant.end, line.index(grant.account), grant.id))

    def holding(self, account, day):
        return [grant for grant in self.lists[account] if grant.first <= day < grant.end]

    def draw(self, left, account, day, amount):
        grants = self.holding(account, day)
        for grant in grants:
            part = amount if grant is grants[-1] else max(min(amount, left[grant.id]), 0)
            left[grant.id] -= part
            amount -= part

    def left(self, before=10**6, running=False):
        left = {grant.id: grant.amount for grant in self.grants}
        for (is_running, day, account), amount in sorted(self.use.items()):
            if day < before and (running or not is_running):
                self.draw(left, account, day, amount)
        return left

    def daily(self):
        recent = Counter()
        for (_, day, account), amount in self.use.items():
            recent[account] += amount * (-30 <= day < 0)
        return {account: max(recent[account], 0) // 30 for account in self.lists}

    def runs_out(self):
        left, daily, found = self.left(running=True), self.daily(), {}
        for day in range(max((grant.end for grant in self.grants), default=0)):
            for account in self.lists:
                grants = self.holding(account, day)
                if grants and sum(left[grant.id] for grant in grants) <= 0:
                    found.setdefault(account, day)
            for account, amount in daily.items():
                self.draw(left, account, day + 1, amount)
        return found

    def balances(self):
        finished, left, daily, runs_out = self.left(), self.left(running=True), self.daily(), self.runs_out()
        for account in (account for account, grants in self.lists.items() if grants):
            grants = self.holding(account, 0)
            burns = [sum(daily[other] for other in daily if grant in self.lists[other]) for grant in grants]
            yield {
                "account": account,
                "unit": self.unit,
                "granted_hours": sum(grant.amount for grant in grants) / US,
                "used_hours": sum(grant.amount - finished[grant.id] for grant in grants) / US,
                "running_hours": sum(finished[grant.id] - left[grant.id] for grant in grants) / US,
                "balance_hours": sum(left[grant.id] for grant in grants) / US,
                "burn_hours_per_day": float(f"{max(burns) / US:.15g}") if grants else None,
                "runs_out": date(runs_out.get(account)),
                "to": date(max((grant.end for grant in grants), default=None)),
            }

    def statement(self, account, first, end):
        opening, closing = self.left(before=first), self.left(before=end)
        grants = [grant for grant in self.lists[account] if grant.end > first and grant.first < end]
        return [(grant.id, opening[grant.id] / US, closing[grant.id] / US) for grant in grants]


class History:
    """Makes each change both at the site and in its own lists."""

    def __init__(self, site, seed):
        self.site, self.chance = site, random.Random(seed)
        self.parents, self.grants, self.runs = {}, [], {}

    def move(self, account=None):
        account = account or self.chance.choice(ACCOUNTS[1:])
        if account in self.parents and self.chance.random() < 0.3:
            self.site.call("allocation", "account", account, "--parent", self.parents.pop(account), "--remove")
            return
        self.parents[account] = self.chance.choice(ACCOUNTS[: ACCOUNTS.index(account)])
        self.site.call("allocation", "account", account, "--parent", self.parents[account])

    def grant(self):
        chance = self.chance
        account, unit = chance.choice(ACCOUNTS + ACCOUNTS[:3]), chance.choice([*UNITS, "charged_hours"])
        first = chance.choice([-120, -120, -60, chance.randint(-100, 40)])
        end = chance.choice([end for end in (-60, 45, 300, first + chance.randint(1, 400)) if end > first])
        hours = chance.choice([30, 200, 1000, 4000])
        flags = (UNITS[unit], hours, "--from", date(first), "--to", date(end))
        said = self.site.call("allocation", "grant", account, *flags).stdout
        self.grants.append(Grant(int(said.split()[3].rstrip(",")), account, unit, hours * US, first, end))

    def revoke(self):
        grant = self.grants.pop(self.chance.randrange(len(self.grants)))
        self.site.call("allocation", "revoke", grant.id, "--reason", "a slip")

    def report(self, jobs):
        rows = []
        for job in jobs:
            run = self.runs[job]
            start, state = int(MIDNIGHT.timestamp()) + run.start * HOUR, "RUNNING" if run.running else "COMPLETED"
            tres = f"gres/gpu={run.gpus}" if run.gpus else "mem=1024M"
            rows.append(row(job, start, run.hours * HOUR, run.cpus, tres, Account=run.account, State=state))
        account_for(self.site, *rows)

    def add_runs(self):
        chance, jobs = self.chance, range(len(self.runs) + 1, len(self.runs) + 7)
        for job in jobs:
            hours, running = chance.randint(1, 40), chance.random() < 0.2
            end = 10 if running else chance.choice([10, -50, -chance.randrange(130 * 24), -chance.randrange(700)])
            account, cpus, gpus = chance.choice(ACCOUNTS), chance.randint(1, 8), chance.choice([0, 0, 1, 4])
            self.runs[job] = Run(account, end - hours, hours, cpus, gpus, running)
        self.report(jobs)

    def finish_runs(self):
        jobs = [job for job, run in self.runs.items() if run.running][::2]
        for job in jobs:
            self.runs[job].running = False
        self.report(jobs)

    def finished_run(self):
        return self.chance.choice([(job, run) for job, run in self.runs.items() if not run.running])

    def refund(self):
        job, run = self.finished_run()
        self.site.call("allocation", "refund", job, "--reason", "outage", *["--undo"] * bool(run.refunded_to))
        run.refunded_to = "" if run.refunded_to else run.account

    def correct(self):
        """A refund stays with the old account, which can leave that with negative use."""
        refunded = [(job, run) for job, run in self.runs.items() if run.refunded_to]
        job, run = self.chance.choice([*refunded, self.finished_run()])
        run.account = self.chance.choice(ACCOUNTS)
        self.site.call("allocation", "correct", job, "--account", run.account, "--reason", "wrong project")

    def change(self):
        changes = [self.grant, self.add_runs] * 3 + [self.move, self.finish_runs, self.refund, self.correct]
        self.chance.choice(changes + [self.revoke] * bool(self.grants))()


def statement_lines(site, account, first, end, *flags):
    found = site.json("allocation", "statement", account, "--from", date(first), "--to", date(end), *flags)
    return [(grant["id"], grant["opening_hours"], grant["closing_hours"]) for grant in found["grants"]]


def compare_check(site, account, own):
    """A job of just what is left passes, and one of an hour more does not."""
    for balance in own[:1]:
        left, flag = int(balance["balance_hours"]), UNITS[balance["unit"]]
        for hours in {1, max(left, 1), max(left, 0) + 1}:
            site.call("allocation", "check", account, flag, hours, status=0 if hours <= left else 3)
    if not own:
        site.call("allocation", "check", account, status=3)


@pytest.mark.parametrize("seed", range(4))
def test_balances_checks_and_statements_follow_the_plain_draw_down(site, seed):
    site.call("init", "--timezone", ZONE)
    site.sql(REFUSE)
    history, statements = History(site, seed), []
    chance = history.chance
    for account in ACCOUNTS[1:]:
        history.move(account)
    for change in (history.add_runs, history.grant, history.grant, history.grant):
        change()
    for _ in range(30):
        # Often the cache, or the rollup too, cannot be updated. Readers must then make up for what they lack.
        columns = chance.choice([None, None, "cached_for", "cached_for, rolled_up_to"])
        site.sql("DROP TRIGGER IF EXISTS stuck ON balance_state")
        if columns:
            site.sql(f"CREATE TRIGGER stuck BEFORE UPDATE OF {columns} ON balance_state EXECUTE FUNCTION refuse()")
        history.change()

        references = [Reference(history, unit) for unit in UNITS]
        balances = [balance for reference in references for balance in reference.balances()]
        assert site.json("allocation", "balance")["balances"] == balances
        account = chance.choice(ACCOUNTS)
        own = [balance for balance in balances if balance["account"] == account]
        assert site.json("allocation", "balance", account)["balances"] == own
        compare_check(site, account, own)
        summary = site.json("user", "alice", "--from", date(-200), "--to", date(1))
        named = [used["account"] for used in summary["rows"]]
        assert summary["balances"] == [found for name in named for found in balances if found["account"] == name]

        first = chance.randint(-130, 10)
        terms = (account, first, first + chance.randint(1, 120))
        lines = [line for reference in references for line in reference.statement(*terms)]
        assert statement_lines(site, *terms) == lines
        statements.append((terms, datetime.now(UTC).isoformat(), lines))
    for terms, moment, lines in statements:
        assert statement_lines(site, *terms, "--as-of", moment) == lines
    overspent = [number for reference in references for number, left in reference.left().items() if left < 0]
    items = [item for item in site.json("audit", status=None)["items"] if item["kind"] == "overspent"]
    assert [int(item["message"].split()[3]) for item in items] == overspent
