"""A PBS hook that refuses a job whose attributes could forge records in the accounting log.

PBS escapes nothing there, so a newline starts a record, and a quote ends a value. docs/admins/pbs.md says how to
install it. If the hook itself fails, it accepts the job. For Python 3.6 and later."""

import re
from typing import Any

import pbs  # type: ignore[import-not-found]

CONTROL = "\\x00-\\x1f"
# Every record of a job has these.
LOGGED = ("Account_Name", "project", "Job_Name", "depend")
# qalter's record has whatever it changed.
ALTERED = (
    "Output_Path",
    "Error_Path",
    "Mail_Users",
    "Shell_Path_List",
    "User_List",
    "group_list",
    "stagein",
    "stageout",
    "Variable_List",
    "comment",
)


def has(value: object, characters: str) -> bool:
    return value is not None and re.search(f"[{characters}]", str(value)) is not None


def fault(event: Any) -> str:
    job = event.job
    for name in LOGGED:
        if has(getattr(job, name, None), CONTROL + "\"'"):
            return f"{name} may not contain a quote or a control character"
    for name in job.Resource_List.keys():  # noqa: SIM118 (PBS's list of resources cannot be iterated)
        if has(job.Resource_List[name], CONTROL + "'"):
            return f"the resource {name} may not contain a single quote or a control character"
    for name in ALTERED if event.type == pbs.MODIFYJOB else ():
        value = getattr(job, name, None)
        # PBS always passes the job's variables. After qsub -V they hold shell functions, with newlines.
        if has(value, CONTROL) and str(value) != str(getattr(event.job_o, name, None)):
            return f"{name} may not contain a control character"
    return ""


try:
    reason = fault(pbs.event())
except Exception as error:
    pbs.logmsg(pbs.EVENT_ERROR, f"jobtally_guard: {error!r}")
    reason = ""
if reason:
    pbs.event().reject(reason)
pbs.event().accept()
