"""Asks `jobtally doctor`, on a host whose own Slurm and PBS must not be taken for the test's."""

import json

from support.stand_ins import put

EXIT_STATUS = {"failed": 3, "unknown": 1}


def configure(site, name, text):
    path = site.folder / ".config/jobtally" / name
    put(path, text)
    path.chmod(0o600 if "password" in text else 0o644)


def examine(site, *flags, env=None, **options):
    """The checks by id. Whatever is found, the counts and the exit status must agree with it."""
    env = {"PBS_CONF_FILE": "/nonexistent"} | (env or {})
    done = site.call("doctor", "--format", "json", "--timeout", "2m", *flags, status=None, env=env, **options)
    assert not done.stderr
    document = json.loads(done.stdout)
    statuses = [check["status"] for check in document["checks"]]
    assert all(document[status] == statuses.count(status) for status in ("ok", "skipped", "unknown", "failed"))
    assert done.returncode == max(EXIT_STATUS.get(status, 0) for status in statuses)
    return {check["id"]: check for check in document["checks"]}


def failures(check):
    """One text for each failure: its hosts, message and fix."""
    items = [item for item in check["items"] if item["status"] == "failed"]
    assert bool(items) == (check["status"] == "failed")
    assert all(item["fix"] for item in items)
    return [" ".join([",".join(item["hosts"]), item["message"], item["fix"]]).strip() for item in items]


def assert_fails(check, *texts):
    """With exactly one failure, which says all of these."""
    found = failures(check)
    assert len(found) == 1, check
    assert all(text in found[0] for text in texts), found[0]


def assert_is(check, status, text=""):
    assert check["status"] == status, check
    assert text in check["items"][0]["message"]
