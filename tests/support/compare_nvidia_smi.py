"""Watches every NVIDIA GPU with the collector's sampler and with nvidia-smi at once, and says whether they agree.
Run a steady load meanwhile. Exits with 0 if they agree, 3 if not, and 1 if nothing could be compared."""

import argparse
import math
import statistics
import subprocess
import sys
import time

from support.devices import Driver

FIELDS = "uuid,utilization.gpu,utilization.memory,power.draw,memory.used"


def ask(program, query):
    command = [program, query, "--format=csv,noheader,nounits"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [line.split(", ") for line in lines]


def number(text):
    return float(text) if text.replace(".", "", 1).isdigit() else math.nan


def watch(driver, smi, seconds):
    """Our first and last totals, the seconds between them, and nvidia-smi's rows."""
    time.sleep(2)
    first, began, rows = driver.note(0), time.monotonic(), []

    def goes_on():
        spent, key = time.monotonic() - began, ("gpu_watched", 0)
        return not rows or spent < seconds or (spent < seconds + 60 and driver.note(0).get(key) == first.get(key))

    while goes_on():
        rows += ask(smi, f"--query-gpu={FIELDS}")
        time.sleep(0.25)
    processes = ask(smi, "--query-compute-apps=gpu_uuid,pid,used_memory")
    return first, driver.note(0, *(row[1] for row in processes)), time.monotonic() - began, rows


def figures(place, uuid, first, last, seconds, rows):
    """(what, ours, nvidia-smi's, the difference allowed)"""

    def gain(metric):
        return last.get((metric, place), math.nan) - first.get((metric, place), 0)

    busy, memory_busy, watts = (statistics.fmean(number(r[i]) for r in rows if r[0] == uuid) for i in (1, 2, 3))
    held = number([row[4] for row in rows if row[0] == uuid][-1])
    watched = gain("gpu_watched") or math.nan
    return [
        ("utilization %", 100 * gain("gpu_busy") / watched, busy, 5),
        ("memory busy %", 100 * gain("gpu_memory_busy") / watched, memory_busy, 5),
        ("power W", gain("gpu_energy") / 1000 / (watched / 1e6 if watched > 0 else seconds), watts, 5 + watts / 10),
        ("memory MiB", last.get(("gpu_memory", place), math.nan) / 2**20, held, 16),
        ("SM activity %", 100 * gain("gpu_sm_active") / watched, math.nan, 0),
        ("occupancy %", 100 * gain("gpu_occupancy") / watched, math.nan, 0),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive_devices")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--library", default="libnvidia-ml.so.1")
    parser.add_argument("--nvidia-smi", default="nvidia-smi")
    options = parser.parse_args()
    try:
        uuids = [row[0] for row in ask(options.nvidia_smi, f"--query-gpu={FIELDS}")]
    except (OSError, subprocess.CalledProcessError) as problem:
        sys.exit(f"cannot ask {options.nvidia_smi}: {problem}")
    driver = Driver(options.drive_devices, nvml_library=options.library, interval="1s")
    print(driver("describe"))
    driver.start(0, "all")
    deadline = time.monotonic() + 60
    while not driver.note(0).get("gpu_addresses") and time.monotonic() < deadline:
        time.sleep(0.1)
    seen = watch(driver, options.nvidia_smi, options.seconds)
    driver.close()
    if seen[1].get("gpus") != len(uuids):
        sys.exit(f"nvidia-smi lists {len(uuids)} GPUs and the sampler {seen[1].get('gpus')}; is MIG on?")
    agreed = True
    print(f"GPU {'':14} {'jobtally':>10} {'nvidia-smi':>10}")
    for place, uuid in enumerate(uuids):
        for what, ours, theirs, allowed in figures(place, uuid, *seen):
            verdict = "not compared" if math.isnan(theirs) else "ok" if abs(ours - theirs) <= allowed else "DIFFERS"
            agreed &= verdict != "DIFFERS"
            print(f"{place:3} {what:14} {ours:10.1f} {theirs:10.1f}  {verdict}")
    sys.exit(0 if agreed else 3)


if __name__ == "__main__":
    main()
