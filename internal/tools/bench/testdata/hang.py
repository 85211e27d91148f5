"""A job of four ranks over Gloo that hangs in a planted way, and leaves Flight Recorder dumps.

Usage: hang.py FAULT RANK FOLDER
"""

import datetime
import os
import pathlib
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

fault, culprit, folder = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
rank = int(os.environ["RANK"])
signal_file = folder / ".dump-now"
dumped = threading.Event()


def dump():
    # Gloo has no watchdog that would do this.
    (folder / f"comm_lib_trace_rank_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
    dumped.set()


def dump_on_signal():
    while not signal_file.exists():
        time.sleep(0.05)
    dump()


def dump_everywhere():
    signal_file.touch()
    dumped.wait()
    time.sleep(3)  # the agent stops the other ranks as soon as this one ends


def sync_gradients(group):
    dist.all_reduce(torch.ones(256), group=group)


def log_loss():
    dist.all_reduce(torch.ones(1))


def step(number, tp, dp):
    planted = fault if rank == culprit and (number == 4 or fault == "late") else ""
    if planted == "stall":
        time.sleep(600)
    elif planted == "late":
        time.sleep(0.3)
    elif planted == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif planted == "raise":
        raise KeyError("no such sample")
    elif planted == "swap":
        log_loss()
    if planted == "other-call":
        dist.barrier(group=tp)
    sync_gradients(tp)
    if fault != "swap":
        sync_gradients(dp)
    log_loss()


def main():
    # Without this the agent would stop the killed rank's neighbour before it has written its dump.
    signal.signal(signal.SIGTERM, signal.SIG_IGN if fault == "kill" else signal.SIG_DFL)
    threading.Thread(target=dump_on_signal, daemon=True).start()
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    dist.barrier()
    tp, _ = dist.new_subgroups_by_enumeration([[0, 1], [2, 3]], group_desc="tp", timeout=datetime.timedelta(seconds=15))
    dp, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]], group_desc="dp", timeout=datetime.timedelta(seconds=15))
    try:
        for number in range(12):
            step(number, tp, dp)
    except Exception:
        time.sleep(1)  # the other ranks get as far as they can
        dump_everywhere()
        raise
    dump()
    dist.destroy_process_group()


main()
