"""The imaginary machine: its GPUs, streams and events, and what it counts."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


@dataclass
class Counts:
    #: Copies from a GPU to the host. Each is a wait, too.
    downloads: int = 0
    #: Copies from the host to a GPU, which do not wait.
    uploads: int = 0
    #: Times that the host stood still for a GPU.
    waits: int = 0
    launches: int = 0


class _Thread(threading.local):
    def __init__(self):
        self.device = 0
        self.outer_devices = []
        self.streams = {}
        self.linalg = "ignore"


class Machine:
    def __init__(self):
        self.reset(2, True)

    def reset(self, gpus, driver):
        self.gpus, self.driver = gpus, driver
        self.thread = _Thread()
        #: For each GPU, how much work has been queued on it.
        self.queued = [0] * gpus
        self._counters = []

    @contextmanager
    def counting(self):
        counts = Counts()
        self._counters.append(counts)
        try:
            yield counts
        finally:
            self._counters.pop()

    def count(self, *names):
        for counts in self._counters:
            for name in names:
                setattr(counts, name, getattr(counts, name) + 1)

    def device_count(self):
        if not self.driver:
            raise CUDARuntimeError(
                35,
                "cudaErrorInsufficientDriver: "
                "CUDA driver version is insufficient for CUDA runtime version",
            )
        if not self.gpus:
            raise CUDARuntimeError(100, "cudaErrorNoDevice: no CUDA-capable device is detected")
        return self.gpus

    def current_device(self):
        self.device_count()
        return self.thread.device

    def set_device(self, number):
        if not 0 <= number < self.device_count():
            raise CUDARuntimeError(101, "cudaErrorInvalidDevice: invalid device ordinal")
        self.thread.device = number

    def launch(self, *devices):
        """Queue a kernel, whose operands are on `devices`, on the current GPU; return that."""
        current = self.current_device()
        for device in devices:
            if device != current:
                raise ValueError(
                    f"The device where the array resides ({device}) is different from the "
                    f"current device ({current}). Peer access is unavailable between these devices."
                )
        self.queued[current] += 1
        self.count("launches")
        return current


machine = Machine()


class Device:
    __module__ = "cupy.cuda.device"
    __hash__ = None

    def __init__(self, device=None):
        self.id = machine.current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = machine.current_device()
        machine.set_device(self.id)
        machine.thread.outer_devices.append(outer)
        return self

    def __exit__(self, *error):
        machine.set_device(machine.thread.outer_devices.pop())

    def use(self):
        machine.set_device(self.id)
        return self

    def synchronize(self):
        machine.count("waits")


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._marks = {}

    def record(self, stream=None):
        device = (stream or get_current_stream())._device
        self._marks = {device: machine.queued[device]}

    def synchronize(self):
        machine.count("waits")


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False):
        self._device = machine.current_device()
        #: How much of each GPU's queue this stream is ordered after.
        self._after = {}
        self.ptr = 0 if null else id(self)
        self.device_id = -1 if null else self._device

    def __enter__(self):
        get_current_stream()
        machine.thread.streams[self._device].append(self)
        return self

    def __exit__(self, *error):
        machine.thread.streams[self._device].pop()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self._after.update(event._marks)

    def synchronize(self):
        machine.count("waits")


def get_current_stream():
    device = machine.current_device()
    if device not in machine.thread.streams:
        machine.thread.streams[device] = [Stream(null=True)]
    return machine.thread.streams[device][-1]


def require_order_after(device):
    """CuPy copies between GPUs on the target's stream, with no regard for the source's."""
    if get_current_stream()._after.get(device, 0) < machine.queued[device]:
        raise AssertionError(f"a race: this copy is not ordered after the work on GPU {device}")


MODULES = {
    "cupy.cuda": {
        "Device": Device,
        "Event": Event,
        "Stream": Stream,
        "get_current_stream": get_current_stream,
    },
    "cupy.cuda.device": {"Device": Device},
    "cupy.cuda.runtime": {
        "CUDARuntimeError": CUDARuntimeError,
        "deviceSynchronize": lambda: machine.count("waits"),
        "getDevice": machine.current_device,
        "getDeviceCount": machine.device_count,
        "getDeviceProperties": lambda number: {"name": b"the stand-in, which is no GPU"},
        "memGetInfo": lambda: (16 << 30, 16 << 30),
        "setDevice": machine.set_device,
    },
}
