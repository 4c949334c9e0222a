"""Follows a recipe of the manual to the letter, on a lab whose hosts have their own systems. apt-get, systemctl and
scp are the STAND-INS of tools/lab-system."""

import re
import subprocess
import textwrap

from support.site import ROOT, TOOLS

HOSTS = {
    "the service host": ["head"],
    "each compute node": ["apu01", "cpu01"],
    "each login node": ["login"],
    "a login node": ["login"],
    "every host": ["head", "login", "apu01", "cpu01"],
}
USERS = {"root": "", "any user": "alice"}


def sections_of(page):
    """The title and text of each numbered section, by its number."""
    text = (ROOT / "docs/admins" / page).read_text()
    found = re.findall(r"^## (\d+)\. ([^\n]+)\n(.*?)(?=^## |\Z)", text, re.M | re.S)
    return {number: (title, body) for number, title, body in found}


def steps_of(page, numbers=None):
    """Each block of commands in those sections, or in all: the section's title, the hosts, the user and the script.
    A section that starts with "Follow" has those of the sections that it links to."""
    sections = sections_of(page)
    for title, text in map(sections.get, numbers or sections):
        if text.startswith("\nFollow "):
            for other, number in re.findall(r"\((\w+\.md)#(\d+)-", text.split("\n\n")[0]):
                yield from steps_of(other, [number])
        for lead, block in re.findall(r"^(\S.*)\n\n((?:    .*\n\n?)+)", text, re.M):
            where, who = re.fullmatch("On (.+), as (.+):", lead).groups()
            yield title, HOSTS[where], USERS[who], textwrap.dedent(block)


def shell_on(site, lab, inside, commands="", **variables):
    """Gives a function that runs a script on a host, and returns what it said. `inside` is the lab's folder as its
    hosts see it, and `commands` is added to the PATH."""

    def shell(host, user, script, status=0):
        path = "/usr/bin" if user else f"{TOOLS}/lab-system:/usr/sbin:/usr/bin"
        env = {"PATH": f"{path}:{commands}".rstrip(":"), "HOME": f"{inside}/home/{user}", "LANG": "C.UTF-8"}
        env |= {"BUILD": site.build, "LAB": inside} | variables
        command = [*lab.inside(host, user), "env", "-i", *(f"{name}={value}" for name, value in env.items())]
        command += ["timeout", "600", "bash", "-euc", script]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=site.folder)
        logs = {log.name: log.read_text() for log in lab.folder.glob("log/jobtally-*")}
        assert done.returncode == status, f"{host}: {script}\n{done.stdout}{done.stderr}{logs}"
        return done.stdout + done.stderr

    return shell
