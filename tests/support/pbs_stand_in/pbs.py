"""A STAND-IN for the module that PBS gives its hooks. $STAND_IN_EVENT is JSON: the event's type, the job's
attributes and, as job_o, what they were before qalter. The PBS tier compares it with the real module."""

import json
import os
import sys
from types import SimpleNamespace

QUEUEJOB, MODIFYJOB, EXECJOB_BEGIN, EXECJOB_EPILOGUE = 1, 2, 64, 256
EVENT_ERROR, EVENT_DEBUG = 1, 128


class Resources:
    """Has keys, but cannot be iterated."""

    def __init__(self, amounts):
        self.amounts = amounts

    def keys(self):
        return list(self.amounts)

    def __getitem__(self, name):
        if not isinstance(name, str):
            raise TypeError(f"attribute name must be string, not {type(name).__name__!r}")
        return self.amounts.get(name)


class Project:
    """Is equal to no text."""

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return self.name


class Job:
    def __init__(self, attributes):
        self.__dict__ |= attributes
        self.Resource_List = Resources(attributes.get("Resource_List", {}))
        if attributes.get("project"):
            self.project = Project(attributes["project"])
        if attributes.get("queue"):
            self.queue = SimpleNamespace(name=attributes["queue"])

    def __getattr__(self, name):  # one that is not set
        return None


def accept():
    print("accepted")
    sys.exit(0)


def reject(reason):
    print(f"rejected: {reason}")
    sys.exit(0)


def event():
    attributes = json.loads(os.environ["STAND_IN_EVENT"])
    kind, before = globals()[attributes.pop("type").upper()], attributes.pop("job_o", {})
    if kind != MODIFYJOB:
        return SimpleNamespace(type=kind, job=Job(attributes), accept=accept, reject=reject)
    # The job has only what qalter changes, and always its variables.
    job = Job({"Variable_List": before.get("Variable_List")} | attributes)
    return SimpleNamespace(type=kind, job=job, job_o=Job(before), accept=accept, reject=reject)


def get_local_nodename():
    return "n1.example.org"


def logmsg(level, text):
    print(text, file=sys.stderr)
