"""A node whose hardware is all stand-ins (support/devices.py), and the device samplers driven over it."""

from support.devices import Driver, Nvidia, overwrite
from support.site import wait_for

US = 10**6


class Rig:
    def __init__(self, site):
        self.site = site
        self.sysfs, self.proc = site.folder / "sys", site.folder / "proc"
        self.nvidia = Nvidia(site.folder / "nvidia")
        self.library = site.build / "tools/nvml-stand-in.so"
        self.mmpmon = site.folder / "no-mmpmon"
        site.env["NVML_STAND_IN"] = str(self.nvidia.folder)
        self.drivers = []

    @property
    def settings(self):
        return {
            "host": "n1",
            "sysfs_root": self.sysfs,
            "proc_root": self.proc,
            "nvml_library": self.library,
            "mmpmon": self.mmpmon,
        }

    def drive(self, simulated=True):
        self.drivers.append(Driver(self.site.build / "tools/drive_devices", self.site.env, **self.settings))
        if simulated:
            self.drivers[-1].at(0)
        return self.drivers[-1]

    def put(self, path, content):
        overwrite(self.site.folder / path, content)

    def add_adapter(self, name, received, sent, kind=1, real=True):
        for file, value in {"type": kind, "statistics/rx_bytes": received, "statistics/tx_bytes": sent}.items():
            self.put(f"sys/class/net/{name}/{file}", value)
        if real:
            self.put(f"sys/class/net/{name}/device/vendor", "0x15b3")

    def add_zone(self, zone, name, microjoules, wrap=65_000 * US):
        for file, value in {"name": name, "energy_uj": microjoules % wrap, "max_energy_range_uj": wrap}.items():
            self.put(f"sys/class/powercap/{zone}/{file}", value)

    def add_port(self, received, sent):
        files = {"state": "4: ACTIVE", "counters/port_rcv_data": received, "counters/port_xmit_data": sent}
        for file, value in files.items():
            self.put(f"sys/class/infiniband/mlx5_0/ports/1/{file}", value)


def share(job, metric, gpu=0):
    return job[metric, gpu] / job["gpu_watched", gpu]


def note_when(driver, job, condition, *pids):
    return wait_for(lambda: condition(noted := driver.note(job, *pids)) and noted, "the GPU's thread")


def watched(*gpus):
    return lambda job: all(("gpu_watched", gpu) in job for gpu in gpus)
