"""One of two PyTorch/XLA processes, started as torchrun would start them."""

import torch
import torch.distributed as dist
import torch_xla
from scenarios import FOLDER, RANK, run_all, scenario

import xtrace

MODEL = torch.nn.Linear(64, 64).to(torch_xla.device())
X = torch.ones(64, 64).to(torch_xla.device())


def record_step(logdir, barrier):
    with xtrace.record(logdir, model=MODEL) as recording:
        barrier()
        MODEL(X).cpu()
        barrier()
    return {"path": recording.path}


@scenario
def through_the_logdir(logdir):
    # The barrier stands for a job's collectives. It has a store that xtrace cannot see.
    store = dist.FileStore(str(FOLDER / "private-store"), 2)
    turns = iter(range(2))

    def barrier():
        turn = next(turns)
        store.set(f"{turn}-{RANK}", "here")
        store.wait([f"{turn}-{1 - RANK}"])

    return record_step(logdir, barrier)


@scenario
def through_the_store(logdir):
    dist.init_process_group("gloo", f"file://{FOLDER}/store", rank=RANK, world_size=2)
    facts = record_step(logdir, dist.barrier)
    dist.destroy_process_group()
    return facts


run_all()
