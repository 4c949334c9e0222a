"""A STAND-IN for a whole node of four MI300A, unpartitioned. No hardware is behind it.

The counts, ids and addresses are those of a real node, whose listings are in the project ceems-dev/ceems
(pkg/collector/testdata/README.md). Those leave out the sizes of memory, which are the data sheet's here, and the
numbering of hardware threads, which is Linux's usual. The serial numbers are made up."""

from support.devices import AmdSocket, overwrite
from support.examples import StandInNode
from support.site import GIB

SOCKETS, CORES_EACH, DRM_NODES_EACH = 4, 24, 8
CORES = SOCKETS * CORES_EACH
GPU = {"simd_count": 912, "caches_count": 470, "max_waves_per_simd": 8, "wave_front_size": 64, "array_count": 24}
GPU |= {"cu_per_simd_array": 10, "simd_per_cu": 4, "gfx_target_version": 90402, "vendor_id": 0x1002}
GPU |= {"device_id": 0x74A0, "location_id": 0x200}
# KFD gives each node the keys of both kinds, with zeros for those of the other.
EVERY_NODE = dict.fromkeys(["cpu_cores_count", *GPU, "cpu_core_id_base", "domain", "drm_render_minor"], 0)
EVERY_NODE |= {"mem_banks_count": 1, "io_links_count": 4, "p2p_links_count": 3, "hive_id": 2**62 + 1}


def threads_of(first, last=None):
    """The hardware threads of these sockets."""
    low, high = first * CORES_EACH, ((first if last is None else last) + 1) * CORES_EACH - 1
    return f"{low}-{high},{low + CORES}-{high + CORES}"


class Mi300aNode(StandInNode):
    def __init__(self, site, folder):
        super().__init__(site, folder, CORES, threads_per_core=2)
        self.kfd = self.sysfs / "class/kfd/kfd/topology/nodes"
        self.apus = [AmdSocket(self.sysfs, domain, bus=2) for domain in range(SOCKETS)]
        for number, apu in enumerate(self.apus):
            self.add_cores(number)
            self.add_gpu(number, apu)
            self.add_drm_nodes(number, apu)

    def describe(self, node, properties):
        properties = EVERY_NODE | properties | {"max_engine_clk_ccompute": 3700}
        overwrite(self.kfd / f"{node}/properties", "\n".join(f"{key} {value}" for key, value in properties.items()))

    def add_cores(self, number):
        """KFD lists the CPUs first, and counts their threads as cores."""
        self.describe(number, {"cpu_cores_count": 2 * CORES_EACH, "cpu_core_id_base": 64 * number})
        overwrite(self.kfd / f"{number}/gpu_id", 0)
        overwrite(self.kfd / f"{number}/mem_banks/0/properties", f"heap_type 0\nsize_in_bytes {128 * GIB}")
        overwrite(self.sysfs / f"devices/system/node/node{number}/cpulist", threads_of(number))
        # RAPL counts the same cores as the socket's own meter, so it must not be added.
        zone = {"name": f"package-{number}", "energy_uj": 10**9, "max_energy_range_uj": 65_532_610_987}
        for file, value in zone.items():
            overwrite(self.sysfs / f"class/powercap/intel-rapl:{number}/{file}", value)

    def add_gpu(self, number, apu):
        apu.nodes = [apu.nodes[0].rename(self.kfd / str(SOCKETS + number))]
        own = {"simd_id_base": 0x80001000 + 40 * number, "domain": number}
        own |= {"local_mem_size": 0, "drm_render_minor": 128 + DRM_NODES_EACH * number}
        own |= {"unique_id": 2**63 + number, "num_xcc": 6}
        self.describe(SOCKETS + number, GPU | own)
        files = {"vendor": "0x1002", "device": "0x74a0", "numa_node": number, "local_cpulist": threads_of(number)}
        for file, value in (files | {"current_compute_partition": "SPX", "mem_info_vram_total": 0}).items():
            overwrite(apu.folder / file, value)

    def add_drm_nodes(self, number, apu):
        """Even unpartitioned, each APU has seven spare platform devices for its partitions, which are no GPUs."""
        spares = DRM_NODES_EACH - 1
        devices = [self.sysfs / f"devices/platform/amdgpu_xcp.{spares * number + n}" for n in range(spares)]
        (self.sysfs / "class/drm").mkdir(exist_ok=True)
        for card, device in enumerate([apu.folder, *devices], DRM_NODES_EACH * number):
            for name, minor in ((f"card{card}", card), (f"renderD{128 + card}", 128 + card)):
                overwrite(device / "drm" / name / "dev", f"226:{minor}")
                (device / "drm" / name / "device").symlink_to(device)
                (self.sysfs / "class/drm" / name).symlink_to(device / "drm" / name)
