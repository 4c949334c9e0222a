"""Checks the records that support/accuracy.py leaves against sacct's own plain listing of the same jobs."""

from support.imports import imported


def assert_records_agree(site, folder, name):
    (path,) = folder.glob(name + "*")
    imported(site, path, "--cluster", "lab", "--timezone", "UTC")
    expected = []
    for line in (folder / "listing.txt").read_text().splitlines():
        raw_id, user, account, state, cpus, seconds, nodes = line.split("|")
        expected.append(
            f"{raw_id}|{user}|{account}|{state.split()[0].lower()}|{cpus}|{int(seconds) * 1000}|{nodes}"
        )
    runs = site.sql('SELECT raw_id, "user", account, state, cpus, elapsed_ms, nodes FROM run').splitlines()
    assert len(expected) > 10
    assert sorted(runs) == sorted(expected)
    assert site.sql("SELECT gpus FROM run WHERE job_id LIKE '%\\_%'").split() == ["1", "1"]  # the array's
