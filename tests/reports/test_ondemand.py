"""The manual's lines for Open OnDemand, on a real Apache with OnDemand's own Lua proxy. A password file stands in
for the identity provider."""

import base64
import http.client
import json
import os
import re
import secrets
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from support.access import COLLEAGUE, OWN, OWN_TOO, USER, fill
from support.posting import make_certificate, write_secret
from support.site import ROOT, free_port, wait_for

MODULES = Path("/usr/lib/apache2/modules")
NEEDED = "mpm_event authn_core authn_file authz_core authz_user auth_basic env headers lua proxy proxy_http ssl"
VISITOR = f"{USER}@example.org"


def lines_of_the_manual(**replacements):
    section = (ROOT / "docs/admins/access.md").read_text().partition("### Open OnDemand")[2]
    text = textwrap.dedent(re.search(r"(?m)(^    .*\n)+", section)[0])
    for old, new in replacements.items():
        assert text.count(old) == 1, old
        text = text.replace(old, str(new))
    return text


def start_portal(site, port, lines):
    lua = shutil.copytree(Path(os.environ["ONDEMAND_PREFIX"], "mod_ood_proxy/lib"), site.folder / "lua")
    subprocess.run(["htpasswd", "-cb", site.folder / "visitors", VISITOR, "pw"], check=True, capture_output=True)
    modules = "".join(f"LoadModule {name}_module {MODULES}/mod_{name}.so\n" for name in NEEDED.split())
    portal = f"""
        ServerName 127.0.0.1
        Listen 127.0.0.1:{port}
        User nobody
        Group nogroup
        DefaultRuntimeDir {site.folder}
        PidFile {site.folder}/apache.pid
        ErrorLog /dev/stderr
        <VirtualHost *:{port}>
            LuaRoot {lua}
            SetEnv OOD_USER_MAP_MATCH "^([^@]+)@example.org$"
            {lines}
        </VirtualHost>"""
    settings = site.write("apache.conf", modules + portal)
    # As one process, so that none is left when the site kills it.
    site.spawn("/usr/sbin/apache2", "-X", "-d", site.folder, "-f", settings).wait_for_log("")
    wait_for((site.folder / "apache.pid").exists, "Apache")


@pytest.mark.tier("OnDemand")
def test_a_visitor_of_the_portal_sees_the_jobs_of_their_unix_account(root, site):
    if not (MODULES / "mod_lua.so").exists():
        pytest.skip("this needs apache2-bin, apache2-utils and lua-posix")
    site.folder.chmod(0o755)
    fill(site)
    port, secret, (certificate, key) = free_port(), secrets.token_hex(32), make_certificate(site, "127.0.0.1")
    flags = ["--listen", "127.0.0.1:0", "--tls-certificate", certificate, "--tls-key", key]
    flags += ["--proxy-user-header", "X-Forwarded-User", "--proxy-secret-file", write_secret(site, "proxy", secret)]
    server = site.start("jobtally", "serve", *flags, "--public-url", f"http://127.0.0.1:{port}/jobtally/")
    upstream = re.search(r"https://127.0.0.1:(\d+)", server.wait_for_log("serving on").log)[1]
    basic = f"Basic\nAuthName portal\nAuthUserFile {site.folder}/visitors"
    changes = {"/etc/jobtally/server.crt": certificate, "openid-connect": basic, "HOST head": "HOST 127.0.0.1"}
    start_portal(site, port, lines_of_the_manual(**changes, **{"8642": upstream, "SECRET": secret}))

    def visit(path, signed_in=True, **headers):
        if signed_in:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{VISITOR}:pw".encode()).decode()
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        connection.request("GET", f"/jobtally{path}", headers=headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    for headers in ({}, {"X-Forwarded-User": COLLEAGUE}):
        jobs = json.loads(visit("/api/v1/jobs", **headers).text)["jobs"]
        assert {job["name"] for job in jobs} == {f"name{OWN.word}", f"name{OWN_TOO.word}"}
    assert visit("/", signed_in=False, **{"X-Forwarded-User": USER}).status == 401
    page = visit(f"/?search=name{OWN_TOO.word}")
    assert f'href="/jobtally/jobs/lab/{OWN_TOO.id}' in page.text
    assert f"name{OWN.word}" not in page.text
    assert "frame-ancestors 'self'" in page.getheader("Content-Security-Policy")
    assert f"name{OWN.word}" in visit(f"/jobs/lab/{OWN.id}").text
    for odd in ("7%5B1%5D.srv", "7%2B1"):  # a PBS array's task, and a component of a Slurm job
        assert "there is no job 7" in visit(f"/api/v1/jobs/lab/{odd}").text
