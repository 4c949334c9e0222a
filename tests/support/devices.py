"""Drives collector/device/devices.h through drive_devices, and STAND-INS for hardware that we lack: AMD's sysfs
files, the folder that tests/stand_ins/nvml.c answers from, and mmpmon."""

import json
import re
import struct
import subprocess

from support.site import ROOT

METRICS = {
    int(number): name.lower()
    for number, name in re.findall(r"METRIC\((\d+), JT_(\w+),", (ROOT / "record/metrics.def").read_text())
}
GPFS, LUSTRE, NFS = range(3)
INFINIBAND, ETHERNET = range(2)


class Driver:
    def __init__(self, program, env=None, under=(), **settings):
        command = [*under, program, *(f"{key}={value}" for key, value in settings.items())]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)

    def __call__(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def at(self, seconds):
        self("time", round(seconds * 1000))

    def start(self, job, gpus=None):
        self("open", job)
        if gpus is not None:
            self("assign", job, gpus)

    def note(self, job, *pids):
        """The facts by name, and the last values by (metric, device)."""
        answer = self("note", job, *pids)
        return answer["facts"] | {(METRICS[metric], device): value for metric, device, value in answer["columns"]}

    def close(self):
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        assert self.process.returncode == 0


def overwrite(path, content):
    """In place, as the kernel's files change under an open descriptor."""
    data = content if isinstance(content, bytes) else f"{content}\n".encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()


# The driver's structures, member by member as far as they matter, in the alphabet of `struct`; its alignment rules
# then give the offsets. "_" is a member that is left without a value.
HEAD = "H:size B:format B:version 3H:_ H:watts H:busy H:memory "
RESIDENCY = "I:ticks 5I:residency "
LINKS = "4H:_ I:busy_sum I:memory_sum 5Q:_ "
CLOCKS = "Q:_ 8H:_ 4H:_ 4H:_ 4H:_ H:_ "
LAYOUTS = {
    3: "H:size B:format B:version 6H:_ H:busy H:memory H:_ H:watts Q:energy Q:_ 14H:_ I:_ 4H:_ I:busy_sum"
    " I:memory_sum 4H:_ Q:_ 4H:_ Q:_",
    4: HEAD + "4H:_ Q:energy Q:_ 2I:_ " + LINKS + "16Q:_ " + CLOCKS + "H:_ 0Q:_",
    5: HEAD + "36H:_ Q:energy Q:_ 2I:_ " + LINKS + "2I:_ 16Q:_ " + CLOCKS + "H:_ 0Q:_",
    6: HEAD + "Q:energy Q:_ " + RESIDENCY + "I:_ " + LINKS + "2I:_ 16Q:_ " + CLOCKS + "H:_ ",
    7: HEAD + "Q:_ Q:energy Q:_ " + RESIDENCY + "I:_ " + LINKS + "2I:_ 16Q:_ 8H:_ Q:_ " + CLOCKS + "H:_ ",
}
LAYOUTS[8] = LAYOUTS[7]
for version, codecs, limits in ((6, 36, 0), (7, 36, 8), (8, 44, 32)):
    rows = (f"0Q:_ 8I:die_busy{p} {codecs}H:_ 8Q:die_sum{p} {limits}Q:_ " for p in range(8))
    LAYOUTS[version] += "".join(rows) + "I:_ 0Q:_"
TABLE_SIZES = {3: 120, 4: 288, 5: 360, 6: 1664, 7: 2208, 8: 3872}
RECORDS = [(0, "H", "_"), (3, "H", "watts"), (4, "H", "busy"), (5, "H", "memory"), (999, "3B", "_")]
RECORDS += [(7, "Q", "energy"), (9, "I", "ticks"), *((10 + i, "I", f"residency{i}") for i in range(5))]
RECORDS += [(20, "Q", "busy_sum"), (21, "I", "memory_sum"), (40, "8I", "die_busy0"), (43, "8Q", "die_sum0")]


def _items(kind, value):
    count, top = int(kind[:-1] or 1), 256 ** struct.calcsize(kind[-1])
    given = [] if value is None else value if isinstance(value, list) else [value]
    return [item % top for item in given] + [top - 1] * (count - len(given))


def gpu_metrics(version, **values):
    if version == 9:
        values |= {f"residency{i}": value for i, value in enumerate(values.get("residency", []))}
        body = b""
        for number, kind, name in RECORDS:
            items = _items(kind, values.get(name))
            descriptor = len(items) | number << 10 | 2 * "BHIQ".index(kind[-1]) << 20
            body += struct.pack(f"<Q{kind}", descriptor, *items)
        return struct.pack("<HBBI", 8 + len(body), 1, 9, len(RECORDS)) + body
    members = [member.split(":") for member in LAYOUTS[version].split()]
    values = {"size": TABLE_SIZES[version], "format": 1, "version": version} | values
    items = [item for kind, name in members for item in _items(kind, values.get(name))]
    table = struct.pack("".join(kind for kind, _ in members), *items)
    assert len(table) == TABLE_SIZES[version]
    return table


class AmdSocket:
    """An MI300A whose firmware adds to its sums each millisecond. They start just short of their wraps."""

    def __init__(self, sysfs, domain, version=8, partitions=1, device_id=0x74A0, bus=1):
        self.sysfs, self.version, self.partitions = sysfs, version, partitions
        self.folder = sysfs / f"bus/pci/devices/{domain:04x}:{bus:02x}:00.0"
        self.reports_power = True  # the second die of an MI250X has zeros instead
        driver = sysfs / "bus/pci/drivers/amdgpu"
        overwrite(driver / "uevent", "")
        (driver / self.folder.name).symlink_to(self.folder)
        self.first = 8 * (len(list(driver.glob("*:*"))) - 1 if bus > 1 else domain)
        self.ticks, self.busy_sum, self.memory_sum, self.limited = (2**32 - 1000 * n for n in (7, 90, 20, 1))
        self.energy, self.die_sums = 10**12, [2**32 - 5000] * 6
        (sysfs / "class/kfd/kfd/proc").mkdir(parents=True, exist_ok=True)
        numbers = (50 - self.first - p for p in range(partitions))  # against PCI order
        self.nodes = [sysfs / f"class/kfd/kfd/topology/nodes/{number}" for number in numbers]
        for p, node in enumerate(self.nodes):
            properties = {"simd_count": 912, "vendor_id": 4098, "device_id": device_id, "domain": domain}
            properties |= {"location_id": 256 * bus + p, "drm_render_minor": 128 + self.first + p}
            properties |= {"num_xcc": 6 // partitions, "unique_id": 0xFEEDFACE00000000 + self.first // 8}
            overwrite(node / "properties", "\n".join(f"{key} {value}" for key, value in properties.items()))
            overwrite(node / "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {2**37 // partitions}")
            overwrite(node / "gpu_id", 7000 + self.first + p)
        self.run(0)

    def run(self, seconds, busy=0, memory=0, watts=0, throttled=0, dies=(0,) * 6):
        ms = 1000 * seconds
        self.ticks += ms
        self.busy_sum += busy * ms
        self.memory_sum += memory * ms
        self.limited += throttled * ms // 100
        self.energy += watts * seconds * 65536
        self.die_sums = [total + load * ms for total, load in zip(self.die_sums, dies, strict=True)]
        each = 6 if self.version == 9 else 6 // self.partitions
        rows = {f"die_sum{p}": self.die_sums[p * each : (p + 1) * each] for p in range(6 // each)}
        sums = {"ticks": self.ticks, "busy_sum": self.busy_sum, "memory_sum": self.memory_sum, **rows}
        # The figures for the instant of reading are unlike the means, so that using them would show.
        instant = {"busy": 1, "memory": 1}
        power = {"watts": 1, "energy": self.energy} if self.reports_power else {"watts": 0, "energy": 0}
        table = gpu_metrics(self.version, residency=[0, self.limited, 0], **sums, **instant, **power)
        overwrite(self.folder / "gpu_metrics", table)

    def allocate(self, pid, size, queue=True, partition=0):
        process, gpu_id = self.sysfs / f"class/kfd/kfd/proc/{pid}", 7000 + self.first + partition
        overwrite(process / f"vram_{gpu_id}", size)
        if queue:
            overwrite(process / f"queues/{gpu_id}/gpuid", gpu_id)


class Nvidia:
    def __init__(self, folder):
        self.folder = folder
        self.values = {}
        folder.mkdir()

    def set(self, number, **values):
        self.values[number] = self.values.get(number, {}) | values
        lines = "".join(f"{key} {value}\n" for key, value in self.values[number].items() if value is not None)
        (self.folder / "draft").write_text(lines)
        (self.folder / "draft").rename(self.folder / str(number))

    def card(self, number, name="Tesla V100-SXM2-32GB", **values):
        identity = {"name": name, "uuid": f"GPU-{number}abc-def", "bus": 0x1A + number, "minor": 7 - number}
        self.set(number, **identity | {"busy": 0, "memory_busy": 0, "processes": ""} | values)

    def instance(self, card, slot, **values):
        self.set(100 + 10 * card + slot, uuid=f"MIG-{card}{slot}", instance=slot + 1, **{"processes": ""} | values)

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split() if (self.folder / "calls").exists() else []


class Mmpmon:
    """Prints what it was last given, if it is asked in the right way, and counts its calls."""

    def __init__(self, folder):
        self.program = folder / "mmpmon"
        self.program.write_text(
            '#!/bin/sh\ntext=$(cat "$0.out")\necho $$ >> "$0.calls"\n[ "$*/$(cat)" = "-p -s/fs_io_s" ] || exit 2\n'
            '[ "$text" != hang ] || sleep 600\necho "$text"\n[ "$text" != "daemon is down" ]\n'
        )
        self.program.chmod(0o755)

    def say(self, text):
        overwrite(self.program.with_suffix(".out"), text)

    def set(self, read, written, opens):
        counters = f"_br_ {read} _bw_ {written} _oc_ {opens} _cc_ 0 _rdc_ 5 _wc_ 5 _dir_ 0 _iu_ 0"
        self.say(f"_fs_io_s_ _n_ 10.0.0.1 _nn_ n1 _rc_ 0 _t_ 1 _tu_ 1 _cl_ lab _fs_ work _d_ 4 {counters}")

    @property
    def calls(self):
        path = self.program.with_suffix(".calls")
        return path.read_text().split() if path.exists() else []
