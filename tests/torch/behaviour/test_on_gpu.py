"""What needs kernels that really compute."""

import pytest
import torch
from torch import nn

from support import capture

pytestmark = pytest.mark.gpu


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda()


def test_a_replayed_model_matches_eager_execution(side):
    network, batch = model(), torch.randn(1024, 512, device="cuda")
    with torch.no_grad():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            network(batch)
        graph, output = capture(lambda: network(batch))
        for _ in range(5):
            batch.normal_()
            torch.cuda.empty_cache()
            expected = network(batch)
            graph.replay()
            torch.testing.assert_close(output, expected)


def test_a_model_compiled_with_cuda_graphs_trains_like_the_eager_one():
    def losses(network):
        optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
        torch.manual_seed(1)
        for step in range(8):
            loss = network(torch.randn(64 << step % 2, 512, device="cuda")).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    compiled = torch.compile(model(), mode="reduce-overhead", dynamic=False)
    assert list(losses(compiled)) == pytest.approx(list(losses(model())), rel=1e-3)
    torch._dynamo.reset()
