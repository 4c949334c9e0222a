"""Talking to `jobtally serve`."""

import http.client
import json
import re


class Server:
    def __init__(self, site, *flags, role=None):
        self.site = site
        under = ["env", f"PGOPTIONS=-c role=jobtally_{role}"] if role else []
        self.daemon = site.start("jobtally", "serve", "--listen", "127.0.0.1:0", *flags, under=under)
        self.url = re.search(r"https?://\S+", self.daemon.wait_for_log("serving on").log)[0]
        self.address = ("127.0.0.1", int(self.url.split(":")[2].strip("/")))
        self.admin = self.token("admin" if len(site.daemons) == 1 else f"admin{len(site.daemons)}", "--admin")

    def token(self, name, *scope):
        return self.site.call("token", "create", "--name", name, *scope).stdout.strip()

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=120)

    def request(self, path, token=None, method="GET", headers=None, body=None):
        connection = self.connect()
        authorization = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, path, body, authorization | (headers or {}))
        reply = connection.getresponse()
        reply.bytes = reply.read()
        reply.text = reply.bytes.decode(errors="replace")
        connection.close()
        return reply

    def json(self, path, token=None):
        reply = self.request(path, token or self.admin)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)
