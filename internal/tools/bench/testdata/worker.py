"""One rank of a small job over Gloo. Usage: worker.py FAULT RANK FOLDER."""

import datetime
import os
import pathlib
import signal
import sys
import time

import torch
import torch.distributed as dist


def load_batch(step):
    raise FileNotFoundError(f"/data/shard-{step}.bin")


def main(fault, culprit, folder):
    dist.init_process_group("gloo", timeout=datetime.timedelta(minutes=5))
    rank = dist.get_rank()
    steps = 100_000 if fault == "endless" else 5
    for step in range(steps):
        dist.all_reduce(torch.ones(1024))
        if step == 2 and rank == 0:
            pathlib.Path(folder, "running").touch()
        if step == 3 and rank == culprit:
            if fault == "exception":
                load_batch(step)
            if fault in ("SIGKILL", "SIGSEGV"):
                os.kill(os.getpid(), getattr(signal, fault))
        time.sleep(0.1)
    dist.destroy_process_group()
    if rank == 0:
        print("Training finished", flush=True)


main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
