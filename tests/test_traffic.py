import torch
import torch.nn.functional as F

from benchmarks.traffic import Traffic


def test_bytes_are_counted_forward_and_back_but_not_for_views_or_convolutions():
    x, weight, upstream = torch.rand(1, 2, 8, 8, requires_grad=True), torch.rand(5, 2, 1, 1), torch.rand(1, 5, 64)
    with Traffic() as counted:
        torch.autograd.grad(F.conv2d(x, weight).relu().flatten(2), x, upstream)
    assert counted.bytes == (2 + 3) * 4 * 5 * 64, "a ReLU reads and writes a map; going back, it reads two"


def test_an_expanded_tensor_is_read_once():
    row, table = torch.rand(10), torch.rand(7, 10)
    with Traffic() as counted:
        table.add(row.expand(7, 10))
    assert counted.bytes == 4 * (70 + 10 + 70)
