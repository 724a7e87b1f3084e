"""Memory caps, read from stand-ins for /proc and /sys."""

import pytest

from learnlab._system import cgroups, memory
from learnlab.errors import Refusal

NO_CAP_V1 = 9223372036854771712
V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"


def v1(top="/", controllers="memory"):
    return f"40 36 0:36 {top} /sys/fs/cgroup/{controllers} rw - cgroup cgroup rw,{controllers}"


# The process's groups, the mounts, the files below /sys/fs/cgroup, and the cap.
SYSTEMS = {
    "v2 container": ("0::/", V2, {"memory.max": 500}, 500),
    "v2 without a cap": ("0::/a", V2, {"a/memory.max": "max", "b/memory.max": 1}, None),
    "v2 ancestor": (
        "0::/slurm/job:7/step",
        V2,
        {"slurm/memory.max": 900, "slurm/job:7/memory.max": 500, "slurm/job:7/step/memory.max": "max"},
        500,
    ),
    "v2 outside the namespace": ("0::/../other", V2, {"memory.max": 500}, None),
    "v1 container": (
        "4:memory:/docker/a\\x2db c",
        v1("/docker/a\\134x2db\\040c"),
        {"memory/memory.limit_in_bytes": 500},
        500,
    ),
    "v1 ancestor, beside v2": (
        "4:memory:/job/step\n3:cpu:/other\n0::/",
        "\n".join([v1(controllers="cpu"), v1(), V2]),
        {
            "memory/job/step/memory.limit_in_bytes": NO_CAP_V1,
            "memory/job/memory.limit_in_bytes": 500,
            "memory/other/memory.limit_in_bytes": 1,
        },
        500,
    ),
    "v1 hidden ancestor": (
        "4:cpu,memory:/pod/box",
        v1("/pod/box", "cpu,memory"),
        {
            "cpu,memory/memory.limit_in_bytes": NO_CAP_V1,
            "cpu,memory/memory.stat": "rss 1\nhierarchical_memory_limit 500\nhierarchical_memsw_limit 2",
        },
        500,
    ),
    "v1 mount of another group": ("4:memory:/a", v1("/b"), {"memory/memory.limit_in_bytes": 1}, None),
    "nothing mounted": ("0::/", "", {}, None),
}


@pytest.mark.parametrize(("groups", "mounts", "files", "cap"), SYSTEMS.values(), ids=SYSTEMS)
def test_the_least_cap_on_the_group_and_its_ancestors(tmp_path, groups, mounts, files, cap):
    tree = {"proc/self/cgroup": groups, "proc/self/mountinfo": f"25 1 8:1 / / rw - ext4 /dev/a rw\n{mounts}"}
    for name, content in (tree | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert cgroups.memory_cap(tmp_path) == cap


def test_a_system_without_control_groups(tmp_path):
    assert cgroups.memory_cap(tmp_path) is None


def test_a_refusal_names_the_cap(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_cap", lambda: 10**8)
    with pytest.raises(Refusal, match=r"needs 0.2 GB, and the machine has 0.1 GB under this process's cap"):
        memory.require_host_memory(2e8, "It needs", "Use less.")
