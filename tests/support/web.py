"""Talking to `jobtally serve`."""

import http.client
import json
import re


class Server:
    def __init__(self, site):
        self.site = site
        self.daemon = site.start("jobtally", "serve", "--listen", "127.0.0.1:0").wait_for_log("serving on")
        self.url = re.search(r"http://\S+", self.daemon.log)[0]
        self.admin = self.token("admin", "--admin")

    def token(self, name, *scope):
        return self.site.call("token", "create", "--name", name, *scope).stdout.strip()

    def request(self, path, token=None, method="GET", headers=None, body=None):
        connection = http.client.HTTPConnection(self.url.split("/")[2], timeout=30)
        authorization = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, path, body, authorization | (headers or {}))
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def json(self, path, token=None):
        reply = self.request(path, token or self.admin)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)
