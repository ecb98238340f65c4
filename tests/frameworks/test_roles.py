"""The roles and modules of PyTorch's tensors on the host, and predictions from them. The truth is the sizes
that the programs give their tensors, PyTorch's own hooks, and a run at the predicted size."""

import json

import pytest
from harness import MEMTALLY, MIB, WORKLOADS, output, record, rows, run
from python_programs import PYTHON, record_script, require, require_downloads, script
from training import CUDA_PYTHON, module_row, predict, role_peaks, tensor_peak


@pytest.fixture(autouse=True)
def torch():
    require("torch")


def test_roles_of_the_usual_ways_to_train():
    process = record_script("""
        import copy, torch
        from torch import nn
        from torch.utils.checkpoint import checkpoint

        def layer():
            return nn.Linear(512, 512, bias=False)  # 1 MiB, as is each batch and each result.

        def train(model, optimizer, passes=1):
            for _ in range(3):
                optimizer.zero_grad()
                for _ in range(passes):
                    model(torch.ones(512, 512)).sum().backward()
                optimizer.step()

        class Frozen(nn.Sequential): pass
        model = Frozen(layer().requires_grad_(False), layer())
        train(model, torch.optim.SGD(model[1].parameters(), 0.1, momentum=0.9), passes=2)

        class Tied(nn.Sequential): pass
        tied = Tied(layer(), nn.Sequential(layer()))
        tied[1][0].weight = tied[0].weight
        tied.register_buffer("table", torch.ones(512, 1024))
        first = torch.optim.Adam(tied.parameters())
        train(tied, first)

        class Resumed(Tied): pass
        resumed = Resumed(layer())
        optimizer = torch.optim.Adam(resumed.parameters())
        optimizer.load_state_dict(copy.deepcopy(first.state_dict()))
        train(resumed, optimizer)

        class Plain(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = layer()
                blocks = (nn.Sequential(layer(), nn.Tanh(), layer(), nn.Tanh(), layer()) for _ in range(4))
                self.blocks = nn.ModuleList(blocks)
            def call(self, block, hidden):
                return block(hidden)
            def forward(self, hidden):
                hidden = self.first(hidden)
                for block in self.blocks:
                    hidden = self.call(block, hidden)
                return hidden
        class Checkpointed(Plain):
            def call(self, block, hidden):
                return checkpoint(block, hidden, use_reentrant=False)
        class Reentrant(Plain):
            def call(self, block, hidden):
                return checkpoint(block, hidden, use_reentrant=True)
        models = [Plain(), Checkpointed(), Reentrant()]
        for each in models:
            train(each, torch.optim.SGD(each.parameters(), 0.1))

        class Served(nn.Sequential): pass
        served = Served(layer(), nn.ReLU(), layer())
        with torch.inference_mode():
            results = [served(torch.ones(512, 512)) for _ in range(3)]
        """)

    def mib(model, name=""):
        row = module_row(process, name, model)
        roles = ("parameters", "gradients", "optimizer", "activations", "other")
        return tuple(round(row[role] / MIB, 3) for role in roles)

    assert mib("Frozen") == (2, 1, 1, 1, 0)
    assert mib("Frozen", "0") == (1, 0, 0, 1, 0)
    assert mib("Tied") == (1, 1, 2, 1, 2)
    assert mib("Tied", "0") == (1, 1, 2, 1, 0)
    assert mib("Resumed") == (1, 1, 2, 0, 0)
    assert mib("Plain") == (13, 13, 0, 12, 0)
    # The four blocks' inputs, and the two results that one block saves when it is run again.
    assert mib("Checkpointed") == mib("Reentrant") == (13, 13, 0, 6, 0)
    assert mib("Reentrant", "blocks.3.2") == (1, 1, 0, 0, 0)
    # The three results, and the last call's last temporary: nothing shows that the call went on after that.
    assert mib("Served") == (2, 0, 0, 0, 4)
    assert module_row(process, "", "Served")["temporaries"] == 2 * MIB
    assert role_peaks(process)["inputs"] == MIB
    assert rows("SELECT activations FROM model_modules WHERE model = 'Plain' AND name = ''") == [(12 * MIB,)]
    assert "optimizer state" in output(MEMTALLY, "report", "run.db")


@pytest.mark.long
def test_a_sliced_data_set_is_input_and_a_constant_is_no_activation():
    process = record_script("""
        import torch
        data, mask = torch.ones(4096, 512), torch.ones(512, 512)
        model = torch.nn.Linear(512, 512, bias=False)
        model.itself = model
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for start in range(0, 4096, 512):
            (model(data[start : start + 512]) * mask).tanh().sum().backward()
            optimizer.step()
        """)
    found = role_peaks(process)
    assert (found["inputs"], found["other"], found["activations"]) == (8 * MIB, MIB, MIB)
    assert [row["name"] for row in process["modules"]] == [""]


def test_bare_tensors_that_are_trained_by_hand_are_parameters():
    process = record_script("""
        import torch
        weights = torch.ones(512, 512, requires_grad=True)
        for _ in range(3):
            (weights @ weights).tanh().sum().backward()
            with torch.no_grad():
                weights -= weights.grad
                weights.grad = None
        """)
    found = role_peaks(process)
    assert (found["parameters"], found["gradients"], found["activations"]) == (MIB, MIB, MIB)
    assert process["modules"] == []


def test_small_runs_predict_a_large_one():
    for batch in (1, 2, 64):
        process = record(PYTHON, WORKLOADS / "torch_roles.py", "--batch", batch, capture=f"{batch}.db")
    guess = predict("1=1.db", "2=2.db", "--at", 64)
    assert (guess["tensor_peak_bytes"], guess["peak_in"]) == (tensor_peak(process), "backward")
    at_peak = {row["role"]: row["at_peak_bytes"] for row in process["roles"]}
    assert {row["role"]: row["at_peak_bytes"] for row in guess["roles"]} == at_peak
    assert (guess["warnings"], guess["test_error"]) == ([], None)
    assert predict("1=1.db", "2=2.db", "--at", 2)["peak_in"] == "optimizer"
    assert predict("64=64.db", "1=1.db", "2=2.db", "--at", 128)["test_error"] == 0

    assert predict("1=1.db", "2=2.db", "--fit", guess["total_bytes"])["size"] == 64
    assert predict("1=1.db", "2=2.db", "--fit", guess["total_bytes"] - 1)["size"] == 63
    assert "No size fits" in output(MEMTALLY, "predict", "1=1.db", "2=2.db", "--fit", "1 mib")
    for operands, complaint in [
        (("2=1.db", "1=2.db"), "no larger"),
        (("1=1.db", "2=64.db"), "faster than from 1 to 2"),
        (("1=1.db", "2=2.db", "--device", "CUDA"), "no PyTorch tensors on cuda:0"),
    ]:
        result = run(MEMTALLY, "predict", *operands, "--at", 64)
        assert (result.status, complaint in result.err) == (2, True), result.err


VARIANTS = """
    import sys, torch
    from torch import nn
    kind, size = sys.argv[1], int(sys.argv[2])
    if kind == "images":  # The size is their side, and no convolution is padded.
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3))
        batch = lambda: torch.ones(4, 3, size, size)
    elif kind == "samples":  # Each is a tensor of its own first.
        model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
        batch = lambda: torch.stack([torch.ones(100, 64) for _ in range(size)])
    else:
        model = nn.TransformerEncoderLayer(32 if kind == "narrow" else 64, 4, 128, batch_first=True)
        batch = lambda: torch.ones(2, size, model.linear1.in_features)
    optimizer = (torch.optim.SGD if kind == "sgd" else torch.optim.Adam)(model.parameters(), 0.1)
    if kind in ("pair", "gan"):
        critic = nn.Sequential(nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 1))
        second = torch.optim.Adam(critic.parameters())
        for _ in range(3):
            if kind == "gan":
                second.zero_grad()
                critic(torch.cat([model(batch()).detach(), batch()] * 4)).mean().backward()
                second.step()
            optimizer.zero_grad()
            critic(model(batch())).mean().backward()
            optimizer.step()
            if kind == "pair":
                second.step()
        sys.exit()
    for _ in range(3):
        if kind == "served":
            with torch.no_grad():
                model(batch())
            continue
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=kind == "mixed"):
            loss = model(batch()).square().mean()
        loss.backward()
        optimizer.step()
    if kind == "evaluated":
        model(batch())
"""


def record_variant(kind, size):
    return record(PYTHON, script(VARIANTS), kind, size, capture=f"{kind}{size}.db")


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("images", (32, 48, 300)),
        ("samples", (1, 2, 50)),
        ("tokens", (16, 32, 700)),
        ("served", (16, 32, 700)),
        ("pair", (16, 32, 700)),
        ("gan", (16, 32, 700)),
    ],
)
def test_predictions_of_other_sizes(kind, sizes):
    *_, process = (record_variant(kind, size) for size in sizes)
    guess = predict(*(f"{size}={kind}{size}.db" for size in sizes[:2]), "--at", sizes[2])
    assert guess["tensor_peak_bytes"] == pytest.approx(tensor_peak(process), rel=0.01)


@pytest.mark.long
def test_captures_of_other_work_are_refused():
    record_variant("tokens", 16)
    for kind, complaint in [
        ("narrow", "different models"),
        ("mixed", "different work"),
        ("sgd", "different work"),
        ("served", "too few steps"),
    ]:
        record_variant(kind, 32)
        result = run(MEMTALLY, "predict", "16=tokens16.db", f"32={kind}32.db", "--at", 64)
        assert (result.status, complaint in result.err) == (2, True), result.err
    record_variant("evaluated", 32)
    warnings = predict("16=tokens16.db", "32=evaluated32.db", "--at", 64)["warnings"]
    assert any("after the last step" in warning for warning in warnings), warnings


@pytest.mark.long
@pytest.mark.parametrize("checkpointing", [(), ("--checkpointing",)], ids=["whole", "checkpointed"])
@pytest.mark.parametrize("how", ["cpu", "cuda", "cuda --mixed"])
def test_fine_tuning_distilgpt2(checkpointing, how):
    """Mixed precision is tried over the stand-in alone, since most processors are very slow at it."""
    require_downloads()
    python, device = (PYTHON, None) if how == "cpu" else (CUDA_PYTHON, "cuda:0")
    if not python or run(python, "-c", "import transformers").status != 0:
        pytest.skip(f"{python} has no transformers")
    command = (python, WORKLOADS / "finetune.py", *checkpointing, "--device", *how.split())
    processes = {batch: record(*command, "--batch", batch, capture=f"{batch}.db") for batch in (1, 2, 16)}
    truth = json.loads(output(*command, "--truth"))
    found = role_peaks(processes[2], device)
    found["transformer.h.3.mlp"] = module_row(processes[2], "transformer.h.3.mlp", device=device)[
        "parameters"
    ]
    guess = predict("1=1.db", "2=2.db", "--at", 16)["tensor_peak_bytes"]
    print(found, truth, guess, tensor_peak(processes[16], device))
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.001)
    assert guess == pytest.approx(tensor_peak(processes[16], device), rel=0.01)
