"""Asks a site questions, and compares the answers with saved ones.

A question is one line, and its answer is a JSON value:

    jobtally ARGUMENT... [> FILE]   the exit status and the output; any of the programs may be named
    GET PATH [as TOKEN]             the status, media type and body; also POST. The token is "admin" by default
    PAGES PATH                      the ids on every page of a list of jobs
    SQL QUERY                       the rows
    HELP PROGRAM [COMMAND]          the commands and flags that --help lists

Only what is promised goes into an answer. Text, HTML and PDF are for people, so their bodies are left out.
"""

import csv
import http.client
import io
import json
import math
import re
import shlex
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import quote, urlsplit

from fixed_site import NOW, portable

# In the answers to questions that match, these keys hold prose, secrets, or facts about the machine.
NOT_PROMISED = {
    r"^jobtally doctor": {"message", "fix"},
    r"^jobtally set-aside": {"reason"},
    r"^POST /api/v1/login": {"url"},
    r"^(GET|POST) ": {"detail"},
    r"export": {"release"},
}
OPENAPI_PROSE = {"description", "summary", "title", "version", "example", "examples"}

MISSING = "(missing)"
Mismatch = namedtuple("Mismatch", "question path saved now")


def as_set(names):
    """A list that may grow is saved as an object, since keys may be added."""
    return {str(name): True for name in names}


def without(value, keys):
    if isinstance(value, list):
        return [without(item, keys) for item in value]
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return value


def openapi_outline(node, document):
    """Leaves out the prose, and writes out references and allOf, so that only the meaning is compared."""
    if isinstance(node, list):
        return [openapi_outline(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    outline = {}
    for key, value in node.items():
        if key == "$ref":
            _, _, kind, name = value.split("/")
            parts = [openapi_outline(document["components"][kind][name], document)]
        elif key == "allOf":
            parts = openapi_outline(value, document)
        elif key == "properties":
            parts = [{key: {name: openapi_outline(item, document) for name, item in value.items()}}]
        elif key == "parameters":
            parts = [{key: {item["name"]: item for item in openapi_outline(value, document)}}]
        elif key in ("enum", "required") and isinstance(value, list):
            parts = [{key: as_set(value)}]
        elif key in OPENAPI_PROSE:
            parts = []
        else:
            parts = [{key: openapi_outline(value, document)}]
        for part in parts:
            for name, item in part.items():
                outline[name] = outline.get(name, {}) | item if isinstance(item, dict) else item
    return outline


def read_openapi(text):
    document = json.loads(text)
    return {
        "paths": openapi_outline(document["paths"], document),
        "schemas": as_set(document["components"]["schemas"]),
        "security": document["security"],
    }


def read_routes(text):
    routes = json.loads(text)
    return {
        f"{route['method']} {route['path']}": route | {key: as_set(route[key]) for key in ("formats", "parameters")}
        for route in routes
        if not route["path"].startswith("/cli/")  # It is private to the commands.
    }


def read_json(text):
    document = json.loads(text)
    if document.get("next_cursor"):
        document["next_cursor"] = "(opaque)"
    return document


def read_csv(text):
    rows = csv.DictReader(io.StringIO(text, newline=""))
    return {"columns": {name: place for place, name in enumerate(rows.fieldnames)}, "rows": list(rows)}


def read_export(text):
    """Groups the lines by type. A segment's bytes depend on zstd's release; the jobs' figures vouch for them."""
    groups = {}
    for line in map(json.loads, text.split("\n")[:-1]):
        data = line.get("data", line)
        if "segment" in data:
            del data["bytes"]
        if line.get("type") == "set_aside":
            del data["reason"]
        groups.setdefault(line.get("type", "head"), []).append(data)
    return groups


def read_metrics(text):
    return dict(re.findall(r"(?m)^# TYPE (\S+) (\S+)", text))


def left_out(_text):
    return None


READERS = {  # The first pattern that matches a question says how to read its answer.
    r"openapi\.json": read_openapi,
    r"serve --routes": read_routes,
    r"/metrics": read_metrics,
    r"format[ =]csv": read_csv,
    r"format[ =](xdmod|js1)": str.splitlines,
    r"format[ =](text|html|pdf)": left_out,
    r"^jobtally export|/api/v1/export": read_export,
    r"format[ =]json|/api/v1/|/healthz|/readyz": read_json,
    r"": left_out,
}


class Asker:
    def __init__(self, site):
        self.site = site
        self.url = None

    def read(self, question, text):
        reader = next(reader for pattern, reader in READERS.items() if re.search(pattern, question))
        return reader(portable(self.site, text)) if text else None

    def command(self, question):
        line, _, file = question.replace("$SERVER", self.url or "").partition(" > ")
        program, *arguments = shlex.split(line)
        done = self.site.call(*arguments, program=program, status=None, cwd=self.site.folder)
        if file:
            self.site.write(file, done.stdout).chmod(0o600)
        answer = {"status": done.returncode, "body": self.read(question, done.stdout)}
        return answer | {"stderr": done.stderr}

    def request(self, question):
        method, path, token = re.fullmatch(r"(\w+) (\S+)(?: as (\S+))?", question).groups("admin")
        token, _, user = token.partition(":")
        headers = {"Jobtally-User": user} if user else {}
        if token != "nobody":
            headers["Authorization"] = "Bearer " + (self.site.folder / f"{token}.token").read_text().strip()
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            return reply, reply.read().decode(errors="replace")

    def route(self, question):
        reply, text = self.request(question)
        media_type = reply.headers.get_content_type()
        body = json.loads(text) if media_type == "application/problem+json" else self.read(question, text)
        return {"status": reply.status, "type": media_type, "body": body}

    def pages(self, path):
        pages, cursor = [], ""
        while len(pages) < 100:
            page = json.loads(self.request(f"GET {path}{cursor}")[1])
            pages.append([f"{job['cluster']}/{job['job_id']}" for job in page["jobs"]])
            if not page["next_cursor"]:
                break
            cursor = "&cursor=" + quote(page["next_cursor"], safe="")
        return pages

    def rows(self, query):
        text = self.site.sql(f"SET timezone = 'UTC'; SELECT json_agg(found) FROM ({query}) found")
        return json.loads(portable(self.site, text) or "[]")

    def help(self, command):
        program, *words = command.split()
        text = self.site.call(*words, "--help", program=program).stdout
        commands = re.findall(r"(?m)^  ([a-z][a-z-]*(?: [a-z-]+)?)  ", text)
        flags = re.findall(r"(?m)^  (?:(-\w), )?(--[a-z-]+)", text)
        return {"commands": as_set(commands), "flags": as_set(name for pair in flags for name in pair if name)}

    def ask(self, question):
        kind, _, rest = question.partition(" ")
        try:
            if kind in ("GET", "POST"):
                answer = self.route(question)
            elif kind.startswith("jobtally"):
                answer = self.command(question)
            else:
                answer = {"PAGES": self.pages, "SQL": self.rows, "HELP": self.help}[kind](rest)
        except Exception as error:
            raise AssertionError(f"no answer to: {question}") from error
        for pattern, keys in NOT_PROMISED.items():
            if re.search(pattern, question):
                answer = without(answer, keys)
        return answer

    def ask_all(self, questions):
        """The server takes few exports and audits at once from a caller, so those are asked one by one."""
        others = [question for question in questions if not re.match(r"GET \S*/(export|audit)", question)]
        with ThreadPoolExecutor(3) as pool:
            pending = {question: pool.submit(self.ask, question) for question in others}
            alone = {question: self.ask(question) for question in questions if question not in pending}
        return {question: future.result() for question, future in pending.items()} | alone

    def replay(self, postgres, history):
        """Runs commands in order. Each line of a history starts with its time."""
        answers = {}
        for line in history:
            time, question = line.split(" ", 1)
            postgres.set_time(time)
            answers[line] = self.ask(question)
        postgres.set_time(NOW)
        return answers

    @contextmanager
    def serving(self):
        daemon = self.site.start("jobtally", "serve", "--listen", "127.0.0.1:0", "--request-rate", 10_000)
        self.url = re.search(r"http://\S+", daemon.wait_for_log("http://").log)[0]
        yield
        daemon.stop()


def is_same(saved, now):
    if isinstance(saved, bool) or isinstance(now, bool):
        return saved is now
    if isinstance(saved, float) and isinstance(now, int | float):
        return math.isclose(saved, now, rel_tol=1e-13)  # Processors differ in the last digit.
    return saved == now


def changes(saved, now, path=""):
    """Yields (path, saved, now) wherever a saved value is not kept. Keys may be added."""
    if isinstance(saved, dict) and isinstance(now, dict):
        for key, value in saved.items():
            yield from changes(value, now.get(key, MISSING), f"{path}.{key}")
    elif isinstance(saved, list) and isinstance(now, list):
        if len(saved) != len(now):
            yield f"{path}.length", len(saved), len(now)
        for place, pair in enumerate(zip(saved, now, strict=False)):
            yield from changes(*pair, f"{path}[{place}]")
    elif not is_same(saved, now):
        yield path, saved, now


def complaints(saved, answers, differences):
    """Says where the answers differ from the saved ones other than as listed, and which listed one is not there."""
    found = [
        Mismatch(question, *change) for question in saved for change in changes(saved[question], answers[question])
    ]
    lines = []
    for mismatch in found:
        if any(difference.explains(mismatch) for difference in differences):
            continue
        question, path, before, now = mismatch
        lines.append(f"{question}\n    {path}: was {before!r:.300}, is {now!r:.300}")
        if path == ".status" and "stderr" in answers[question]:
            lines[-1] += "\n    " + answers[question]["stderr"]
    unused = [difference for difference in differences if not any(map(difference.explains, found))]
    return lines + [f"this listed difference matches nothing: {difference.reason}" for difference in unused]
