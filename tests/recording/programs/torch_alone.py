"""Recordings of one PyTorch/XLA process that starts with scope recording off."""

import contextlib
import functools
import gc
import os
import re
import threading
import time

import torch
import torch.utils.checkpoint
import torch_models as models
import torch_xla
import torch_xla.debug.metrics as metrics
import torch_xla.debug.profiler as xp
import torch_xla.utils.checkpoint
from scenarios import refusal, run_all, scenario
from torch import nn

import xtrace

DEVICE = torch_xla.device()
XLAC = torch_xla._XLAC
X = torch.randn(256, models.WIDTH).to(DEVICE)
TOKENS = torch.randint(models.VOCABULARY, (8, 65))


class Training:
    def __init__(self):
        torch.manual_seed(0)
        torch_xla.manual_seed(0)
        self.model = models.Transformer().to(DEVICE)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1, momentum=0.9)
        self.inputs, self.labels = TOKENS[:, :-1].to(DEVICE), TOKENS[:, 1:].flatten().to(DEVICE)
        self.losses = []

    def run(self, steps):
        for _ in range(steps):
            with xp.StepTrace("train", step_num=len(self.losses)):
                self.optimizer.zero_grad()
                logits = self.model(self.inputs).flatten(0, 1)
                self.losses.append(nn.functional.cross_entropy(logits, self.labels))
                self.losses[-1].backward()
                self.optimizer.step()

    def numbers(self):
        gradients = [parameter.grad for parameter in self.model.parameters()]
        return torch.cat([tensor.cpu().flatten() for tensor in self.losses + gradients])


def compiles():
    return metrics.counter_value("UncachedCompile")


def process_state():
    hooks = nn.modules.module
    return [
        dict(os.environ),
        XLAC._get_ir_debug(),
        XLAC._xla_step_marker,
        torch.autograd._engine_run_backward,
        torch.autograd.is_multithreading_enabled(),
        torch.utils.checkpoint._CheckpointFrame.__init__,
        [*hooks._global_forward_pre_hooks, *hooks._global_forward_hooks],
    ]


def op_names(tensors):
    """As traced. The compiler may merge a recomputation with the original."""
    return sorted(set(re.findall(r'op_name="([^"]*)"', XLAC._get_xla_tensors_hlo(tensors))))


@scenario
def model_not_called(logdir):
    """First, because a CPU capture also holds the programs of earlier recordings."""
    with xtrace.record(logdir, model=torch.nn.Identity()):
        torch.ones(4, device=torch_xla.device()).sin().cpu()


@scenario
def training(logdir):
    plain = Training()
    plain.run(8)
    recorded = Training()
    recorded.run(3)
    before = process_state()
    with xtrace.record(logdir, model=recorded.model):
        compiles_before = compiles()
        recorded.run(4)
        compiles_inside = compiles() - compiles_before
    recorded.run(1)
    with_parameters = [
        name for name, layer in recorded.model.named_modules() if list(layer.parameters(False))
    ]
    return {
        "compiles_inside": compiles_inside,
        "compiles_after": compiles() - compiles_before - compiles_inside,
        "same_numbers": torch.equal(plain.numbers(), recorded.numbers()),
        "restored": process_state() == before,
        "with_parameters": with_parameters,
    }


@scenario
def warmed_up(logdir):
    job = Training()
    with xtrace.annotate(job.model):
        job.run(2)
        before = compiles()
        with xtrace.record(logdir, model=job.model):
            job.run(2)
        return {"compiles": compiles() - before}


@scenario
def odd(logdir):
    model = models.Odd().to(DEVICE)
    with xtrace.record(logdir, model=model):
        # Nothing here launches the step: leaving the block must.
        loss = model(X).square().mean() + model.router.auxiliary_loss
        loss.backward()


@scenario
def checkpointing(_logdir):
    # torch's own checkpoint looks for this, and torch-xla does not provide it.
    torch._register_device_module("xla", torch_xla)
    by_torch = functools.partial(torch.utils.checkpoint.checkpoint, preserve_rng_state=False)
    facts = {}
    for kind, checkpoint in {
        "reentrant": functools.partial(by_torch, use_reentrant=True),
        "non_reentrant": functools.partial(by_torch, use_reentrant=False),
        "torch_xla": torch_xla.utils.checkpoint.checkpoint,
    }.items():
        model = models.Checkpointed(checkpoint).to(DEVICE)
        numbers = []
        for annotating in (False, True):
            model.zero_grad()
            with xtrace.annotate(model) if annotating else contextlib.nullcontext():
                model(X).square().mean().backward()
                gradients = [parameter.grad for parameter in model.parameters()]
                names = op_names(gradients)
                torch_xla.sync()
            numbers.append(torch.cat([gradient.cpu().flatten() for gradient in gradients]))
        facts[kind] = {"names": names, "same_numbers": torch.equal(*numbers)}
    return facts


@scenario
def second_derivative(_logdir):
    model = nn.Sequential(nn.Linear(models.WIDTH, 8), nn.Tanh()).to(DEVICE)
    x = X.clone().requires_grad_()
    with xtrace.annotate(model):
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        slope.square().sum().backward()
        return {"names": op_names([model[0].weight.grad])}


@scenario
def syncing(logdir):
    model = models.Syncing().to(DEVICE)
    with xtrace.record(logdir, model=model), torch.no_grad():
        model(X)
        before = compiles()
        model(X)
    return {"compiles_in_second_step": compiles() - before}


@scenario
def twins(logdir):
    pair = {name: nn.Linear(models.WIDTH, 32).to(DEVICE) for name in ("teacher", "student")}
    with xtrace.record(logdir, model=pair):
        for model in pair.values():
            model(X).cpu()


@scenario
def by_hand(logdir):
    def step():
        with xp.Trace("mine"):
            y = (X @ X.T).tanh()
        y.cpu()

    step()
    with xtrace.record(logdir):
        step()


@scenario
def annotator_alone(logdir):
    model = nn.Sequential(nn.Linear(models.WIDTH, 16)).to(DEVICE)
    annotator = xtrace.annotate(model)
    xp.start_trace(logdir)
    model(X).square().sum().backward()
    model[0].weight.grad.cpu()
    xp.stop_trace()
    annotator.remove()
    annotator.remove()


@scenario
def removed_by_another_thread(_logdir):
    inside, removing = threading.Event(), threading.Event()
    model = models.Wrapping(lambda y: inside.set() or removing.wait(60)).to(DEVICE)
    before = process_state()
    annotator = xtrace.annotate(model)
    facts = {}

    def work():
        model(X)
        torch_xla.sync()
        facts["synced"] = True

    thread = threading.Thread(target=work)
    thread.start()
    inside.wait(60)
    threading.Timer(0.2, removing.set).start()
    annotator.remove()
    thread.join()
    return {**facts, "restored": process_state() == before}


@scenario
def raising(logdir):
    def fail(kind):
        def action(_tensor):
            raise kind("from the program")

        return action

    def fail_later(y):
        y.register_hook(fail(ArithmeticError))
        return y

    facts = {}
    before = process_state()
    for place, wrap in {
        "forward": fail(ArithmeticError),
        "backward": fail_later,
        "interrupt": fail(KeyboardInterrupt),
    }.items():
        model = models.Wrapping(wrap).to(DEVICE)
        try:
            with xtrace.record(logdir, model=model):
                model(X).sum().backward()
        except (ArithmeticError, KeyboardInterrupt) as error:
            facts[place] = str(error)
        # This raises if a scope was left open.
        torch_xla.sync()
    return {**facts, "restored": process_state() == before}


@scenario
def refusals(logdir):
    model = nn.Linear(2, 2)
    before = process_state()
    facts = {"no_module": refusal(xtrace.record(logdir, model=[model]).start)}
    # As in a torch-xla that reads the setting only when it loads.
    switch = XLAC._set_ir_debug
    del XLAC._set_ir_debug
    facts["names_off"] = refusal(xtrace.record(logdir, model=model).start)
    XLAC._set_ir_debug = switch
    return {**facts, "restored": process_state() == before, "wrote": logdir.exists()}


def fetch_rows():
    time.sleep(0.1)


@scenario
def slow_host(logdir):
    with xtrace.record(logdir):
        for _ in range(3):
            fetch_rows()
            (X + 1).cpu()
        with xp.Trace("collect"):
            gc.collect()


run_all()
