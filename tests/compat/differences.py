"""Where today's answers differ on purpose from the saved ones. Each entry has its line in the changelog."""

import re
from collections.abc import Callable
from dataclasses import dataclass

PARTS = ("database", "derived", "export", "history")  # the tests of test_compat.py that ask about the site


@dataclass(frozen=True)
class Difference:
    """`question` and `path` are regular expressions to search for. An entry must match in each of its `parts`."""

    reason: str
    question: str
    path: str
    allows: Callable  # It is given the saved value and today's. Values from a CSV are text.
    parts: tuple = PARTS

    def explains(self, mismatch):
        is_here = re.search(self.question, mismatch.question) and re.search(self.path, mismatch.path)
        return bool(is_here and self.allows(mismatch.saved, mismatch.now))


DIFFERENCES = {
    "047c2f2": [],
}
