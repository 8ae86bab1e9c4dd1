"""The Vulkan device that code is compiled for: one of this machine's, or one that is described."""

from .errors import Error
from .hardware import VULKAN_FEATURES, devices, vulkan_device
from .ir.module import IRModule
from .target import Target

#: Each number that a target may give: the device's limit for it, and what the portable device has.
_NUMBERS = {
    "buffers": ("maxPerStageDescriptorStorageBuffers", 30),
    "invocations": ("maxComputeWorkGroupInvocations", 256),
    "shared-bytes": ("maxComputeSharedMemorySize", 16384),
    "cores": ("computeUnits", 32),
    "subgroup": ("subgroupSize", 32),
    "matrix": ("cooperativeMatrixSize", 16),
}
_SETS = {"none": (), "portable": ("8-bit", "16-bit")}
_USAGE = (
    "there are -device=N, -mcpu=NAME, -features=LIST and -without=LIST, where a list is made of "
    f"{', '.join([*VULKAN_FEATURES, *_SETS])}, and the numbers -{', -'.join(_NUMBERS)}"
)


def _features(listed: str) -> set[str]:
    return {each for name in listed.split(",") for each in _SETS.get(name, [name])}


def vulkan_options(mod: IRModule, target: Target) -> dict[str, int]:
    """What `relax-compile` must know of the device that the target or the module names."""
    listed = [device.index for device in mod.vdevices if device.kind == "vulkan"]
    if target.is_cpu and not listed:
        return {}
    given = {} if target.is_cpu else dict(target.options)
    index = given.get("device", str([*listed, 0][0]))
    features, without = _features(given.get("features", "portable")), given.get("without", "none")
    if (
        given.keys() - {"device", "mcpu", "features", "without", *_NUMBERS}
        or (features | _features(without)) - set(VULKAN_FEATURES)
        or not all(
            n.isdecimal() and len(n) < 10 for n in (index, *(given.get(k, "0") for k in _NUMBERS))
        )
    ):
        raise Error(f"unknown target option in '{target}'; {_USAGE}")

    numbers = {name: portable for name, (_, portable) in _NUMBERS.items()}
    has_any = any(not device.lacks for device in devices()[1:])
    if "features" not in given and (has_any or int(index)):
        device = vulkan_device(int(index))
        # Those of a software driver gain nothing, and no GPU has their size.
        features = set(device.features) - ({"matrices"} if device.is_software else set())
        numbers = {name: device.limits[limit] or other for name, (limit, other) in _NUMBERS.items()}
    numbers |= {name: int(given[name]) for name in given.keys() & _NUMBERS}
    features -= _features(without)
    if numbers["invocations"] < 128 or numbers["shared-bytes"] < 16384:
        raise Error(f"'{target}' has less than any device: 128 invocations and 16384 shared bytes")
    if "matrices" in features and numbers["matrix"] not in (8, 16):
        raise Error(f"'{target}' has matrices that are not supported; their side must be 8 or 16")
    if numbers["subgroup"] not in (1 << bit for bit in range(8)):
        raise Error(f"'{target}' has subgroups that no device has; their size is a power of two")
    numbers["subgroup"] *= bool(features & {"subgroups", "matrices"})
    numbers["matrix"] *= "matrices" in features
    return {
        "vulkan": -1 if target.is_cpu else int(index),
        "vulkan_features": sum(1 << VULKAN_FEATURES.index(name) for name in features),
        **{f"vulkan_{name.replace('-', '_')}": min(n, 1 << 20) for name, n in numbers.items()},
    }
