"""A converted model on two processes, which share a GPU if there is one."""

import os

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn, distributed = torch.nn, torch.distributed

PROCESSES = 2


def network(device):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)).to(device)


def data_parallel(model, mesh):
    return nn.parallel.DistributedDataParallel(model)


def fully_sharded(model, mesh):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, mesh):
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return parallel.parallelize_module(model, mesh, plan)


def train(rank, wrap, device, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=PROCESSES)
    mesh = distributed.device_mesh.DeviceMesh.from_group(distributed.group.WORLD, device)
    alone, ours = network(device), wrap(falchion.torch.convert(network(device), quiet=True), mesh)
    x = torch.randn(PROCESSES, 3, 8, device=device)
    with falchion.emulator():
        for model, own in ((alone, x), (ours, x if wrap is tensor_parallel else x[rank])):
            optimiser = torch.optim.SGD(model.parameters(), 0.1)
            for _ in range(2):
                optimiser.zero_grad()
                model(own).square().mean().backward()
                optimiser.step()
        with torch.no_grad():
            torch.testing.assert_close(ours(x), alone(x))
    assert len(falchion.torch.report(ours).converted) == 2
    distributed.destroy_process_group()


@pytest.mark.parametrize("wrap", [data_parallel, fully_sharded, tensor_parallel])
def test_it_trains_as_one_process_does(wrap, tmp_path):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.multiprocessing.spawn(train, (wrap, device, tmp_path / "store"), PROCESSES)
