"""jobtally-mail as the MailProg of a real slurmctld. Only sendmail is a stand-in."""

import email
import email.policy
import shutil
import subprocess

import pytest

from support.site import TOOLS, wait_for

pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]

LAB = "/var/lib/slurm"  # the lab's folder, as its daemons see it
SENDMAIL = '#!/bin/sh\ncat >"$0-draft$$" && mv "$0-draft$$" "$0-took$$"\n'
# The slurm account cannot reach the test's database, so the call is kept, to be made again by the test.
MAIL_PROG = f"""#!/bin/sh
/usr/bin/env -0 >{LAB}/post/env
printf '%s\\0' "$@" >{LAB}/post/arguments
exec {LAB}/post/jobtally-mail --sendmail {LAB}/post/sendmail --home /nonexistent --wait 2s "$@"
"""


def test_slurms_call_outlives_its_return_and_names_the_job(site, root):
    lab = site.folder / "lab"

    def inside(*command, user=""):
        words = ["env", f"SLURM_LAB_USER={user}", TOOLS / "slurm-lab", "run", lab, *command]
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

    def take():
        (path,) = wait_for(lambda: list(post.glob("sendmail-took*")), "a mail", seconds=180)
        message = email.message_from_bytes(path.read_bytes(), policy=email.policy.strict)
        path.unlink()
        return message

    try:
        subprocess.run(
            ["env", f"SLURM_LAB_CONF=MailProg={LAB}/post/prog", TOOLS / "slurm-lab", "up", lab], check=True
        )
        post = lab / "post"
        post.mkdir()
        post.chmod(0o777)
        shutil.copy(site.program("jobtally-mail"), post)
        for name, text in (("sendmail", SENDMAIL), ("prog", MAIL_PROG)):
            (post / name).write_text(text)
            (post / name).chmod(0o755)
        flags = ("--parsable", "--time=5", "--mail-type=END", "--job-name=größe", "--output=/dev/null")
        job = inside("sbatch", *flags, "--wrap", "sleep 1", user="alice").strip()
        plain = take()
        assert plain["To"] == "alice"
        assert plain["Subject"].startswith(f"Slurm Job_id={job} Name=größe Ended")
        sacct = ("env", "TZ=UTC", "sacct", "--allusers", "--parsable2", "--format=ALL", f"--jobs={job}")
        wait_for(lambda: inside("sacct", "-aXnP", "--format=State", f"--jobs={job}") == "COMPLETED\n", "the record")
        site.call("import", site.write("sacct.txt", inside(*sacct)))
    finally:
        subprocess.run([TOOLS / "slurm-lab", "down", lab], check=True)
    env = dict(
        entry.split("=", 1) for entry in (post / "env").read_text().split("\0") if entry.startswith("SLURM_")
    )
    arguments = (post / "arguments").read_text().split("\0")[:-1]
    site.call("--sendmail", post / "sendmail", *arguments, program="jobtally-mail", env=env)
    assert take().get_body(("plain",)).get_content().replace("\r\n", "\n") == site.call("job", job).stdout
