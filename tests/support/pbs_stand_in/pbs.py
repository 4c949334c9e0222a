"""A STAND-IN for the module that PBS gives its hooks: no PBS is packaged. $STAND_IN_EVENT is the event, as JSON."""

import json
import os
import sys
from types import SimpleNamespace

EXECJOB_BEGIN, EXECJOB_EPILOGUE, EVENT_DEBUG = "begin", "epilogue", 128
QUEUEJOB, MODIFYJOB, EVENT_ERROR = "queuejob", "modifyjob", 1


def accept():
    print("accepted")
    sys.exit()  # as the real one does


def reject(reason):
    print(f"rejected: {reason}")
    sys.exit()


def event():
    job = json.loads(os.environ["STAND_IN_EVENT"])
    job["queue"] = SimpleNamespace(name=job["queue"])
    return SimpleNamespace(type=job.pop("type"), job=SimpleNamespace(**job), accept=accept, reject=reject)


def get_local_nodename():
    return "n1.example.org"


def logmsg(level, text):
    print(text, file=sys.stderr)
