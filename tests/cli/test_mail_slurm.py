"""jobtally-mail as the MailProg of a real slurmctld. Only sendmail is a stand-in."""

import email
import email.policy
import shutil

import pytest

from support.lab import LAB, Lab
from support.site import wait_for

pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]

SENDMAIL = '#!/bin/sh\ncat >"$0-draft$$" && mv "$0-draft$$" "$0-took$$"\n'
# The slurm account cannot reach the test's database, so the call is kept, to be made again by the test.
MAIL_PROG = f"""#!/bin/sh
/usr/bin/env -0 >{LAB}/post/env
printf '%s\\0' "$@" >{LAB}/post/arguments
exec {LAB}/post/jobtally-mail --sendmail {LAB}/post/sendmail --home /nonexistent --wait 2s "$@"
"""


def test_slurms_call_outlives_its_return_and_names_the_job(site, slurm_tier):
    def take():
        (path,) = wait_for(lambda: list(post.glob("sendmail-took*")), "a mail", seconds=180)
        message = email.message_from_bytes(path.read_bytes(), policy=email.policy.strict)
        path.unlink()
        return message

    with Lab(site).up(conf=f"MailProg={LAB}/post/prog") as lab:
        post = lab.folder / "post"
        post.mkdir()
        post.chmod(0o777)
        shutil.copy(site.program("jobtally-mail"), post)
        for name, text in (("sendmail", SENDMAIL), ("prog", MAIL_PROG)):
            (post / name).write_text(text)
            (post / name).chmod(0o755)
        flags = ("--parsable", "--time=5", "--mail-type=END", "--job-name=größe", "--output=/dev/null")
        job = lab.run("sbatch", *flags, "--wrap", "sleep 1", user="alice")
        plain = take()
        assert plain["To"] == "alice"
        assert plain["Subject"].startswith(f"Slurm Job_id={job} Name=größe Ended")
        sacct = ("env", "TZ=UTC", "sacct", "--allusers", "--parsable2", "--format=ALL", f"--jobs={job}")
        wait_for(lambda: lab.run("sacct", "-aXnP", "--format=State", f"--jobs={job}") == "COMPLETED", "the record")
        site.call("import", site.write("sacct.txt", lab.run(*sacct) + "\n"))
    env = dict(
        entry.split("=", 1) for entry in (post / "env").read_text().split("\0") if entry.startswith("SLURM_")
    )
    arguments = (post / "arguments").read_text().split("\0")[:-1]
    site.call("--sendmail", post / "sendmail", *arguments, program="jobtally-mail", env=env)
    assert take().get_body(("plain",)).get_content().replace("\r\n", "\n") == site.call("job", job).stdout
