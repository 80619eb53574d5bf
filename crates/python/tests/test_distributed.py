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


def join(rank, device, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=PROCESSES)
    return distributed.device_mesh.DeviceMesh.from_group(distributed.group.WORLD, device)


def train(rank, wrap, device, store):
    mesh = join(rank, device, store)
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


def multiply_shards(rank, store):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    mesh = join(rank, "cpu", store)
    torch.manual_seed(1)
    a, b, v = torch.randn(4, 4), torch.randn(4, 4), torch.randn(4)
    shards = [
        distribute_tensor(it, mesh, [way])
        for it, way in ((a, Shard(1)), (b, Shard(0)), (v, Replicate()))
    ]
    calls = [
        lambda a, b, v: falchion.matmul(a, b),
        lambda a, b, v: falchion.matmul(a, b, activation="relu"),
        lambda a, b, v: falchion.matmul(a, b, clamp=(-1, 1)),
        lambda a, b, v: falchion.matmul(a, b, bias=v),
        lambda a, b, v: falchion.matmul(a, b, c=v, beta=2),
        lambda a, b, v: falchion.matmul(a, b, column_scales=v),
        lambda a, b, v: falchion.linear(a, b),
    ]
    with falchion.emulator():
        for call in calls:
            torch.testing.assert_close(call(*shards).full_tensor(), call(a, b, v))
    distributed.destroy_process_group()


def test_calls_on_the_same_shapes_each_get_their_own_sharding(tmp_path):
    torch.multiprocessing.spawn(multiply_shards, (tmp_path / "store",), PROCESSES)
