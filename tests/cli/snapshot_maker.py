"""Makes snapshots in PyTorch's format, with a recorded allocator that never reuses an address."""

import pickle

MIB = 1 << 20


def frame(file, line=1, name="f"):
    return {"filename": file, "line": line, "name": name}


class Recording:
    def __init__(self, device=0):
        self.device, self.events, self.annotations, self.live = device, [], [], {}
        self._address, self._time = 1 << 40, 0

    def event(self, action, **fields):
        self._time += 10
        self.events.append({"action": action, "stream": 0, "time_us": self._time, **fields})

    def alloc(self, size, *frames, stream=0):
        address = self._address
        self._address += size + 512
        block = self.live[address] = {"size": size, "stream": stream, "frames": list(frames)}
        self.event("segment_alloc", addr=address, size=size)
        self.event("alloc", addr=address, **block)
        return address

    def free(self, *addresses):
        for address in addresses:
            block = self.live.pop(address)
            self.event("free_requested", addr=address, **block)
            self.event("free_completed", addr=address, **block)
            self.event("segment_free", addr=address, size=block["size"])

    def step(self):
        note = {"name": "Optimizer.step#SGD.step", "stage": "END", "device": self.device}
        self.annotations.append(note | {"time_us": self._time + 1})

    def forget_history(self):
        self.events.clear()

    def snapshot(self):
        segments = [
            {
                "device": self.device,
                "address": address,
                "stream": block["stream"],
                "total_size": block["size"],
                "blocks": [
                    {
                        "address": address,
                        "size": block["size"],
                        "requested_size": block["size"],
                        "state": "active_allocated",
                        "frames": block["frames"],
                    }
                ],
            }
            for address, block in self.live.items()
        ]
        return {
            "segments": segments,
            "device_traces": [[] for _ in range(self.device)] + [self.events],
            "external_annotations": self.annotations,
        }


def save(path, snapshot):
    path.write_bytes(pickle.dumps(snapshot))
    return path


def fragmenting():
    """800 MiB live at most. A survivor pins the first block, so the default needs both."""
    job = Recording()
    job.free(job.alloc(600 * MIB, frame("load.py", 3, "load")))
    job.alloc(100 * MIB, frame("model.py", 7, "weights"))
    job.alloc(700 * MIB, frame("train.py", 12, "forward"))
    return job


def training(steps, kept_per_step):
    job = Recording()
    job.alloc(64 * MIB, frame("model.py", 7, "weights"))
    for _ in range(steps):
        activations = [job.alloc(20 * MIB, frame("model.py", 21, "forward")) for _ in range(3)]
        if kept_per_step:
            job.alloc(kept_per_step, frame("train.py", 40, "log_loss"))
        job.free(*activations)
        job.step()
    return job
