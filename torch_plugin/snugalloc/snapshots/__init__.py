"""Reads PyTorch memory snapshots and replays them on the simulated GPU. Never imports torch."""

from snugalloc.snapshots.model import Device, History, Segment, SnapshotError
from snugalloc.snapshots.schema import load

__all__ = ["Device", "History", "Segment", "SnapshotError", "load"]
