from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tools.errors import ModelError
from tools.learning.loop import seeded, shuffled_batches, train_network
from tools.learning.schedule import Schedule, best_epoch

SCHEDULE = Schedule(epochs=6, learning_rate=0.03, anneal=True, max_gradient_norm=5)
with seeded(1):
    X = torch.randn(64, 4)
Y = X.sum(dim=1, keepdim=True)


def new_network():
    with seeded(0):
        frozen = nn.Linear(4, 8).requires_grad_(False)
        return nn.Sequential(frozen, nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 1))


def run(schedule=SCHEDULE, judge=None, **options):
    network = new_network()

    def loss(rows=slice(None)):
        return (network(X[rows]) - Y[rows]).square().mean()

    curve = train_network(
        network,
        lambda rng: shuffled_batches(64, 8, rng),
        loss,
        schedule,
        held_out_loss=lambda: judge(network) if judge else loss().item(),
        **options,
    )
    return network, curve


def test_it_learns_by_its_seed_alone_and_leaves_global_randomness_be():
    before = torch.get_rng_state()
    network, curve = run()
    assert torch.equal(before, torch.get_rng_state())
    assert curve[-1].held_out_loss < 0.1 * Y.var()
    assert not network.training
    assert run()[1] == curve != run(seed=1)[1]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    checkpoint, judged = tmp_path / "run.safetensors", []

    def judge(network):
        judged.append(1)
        if len(judged) == 4:
            raise KeyboardInterrupt
        return (network(X) - Y).square().mean().item()

    with pytest.raises(KeyboardInterrupt):
        run(judge=judge, checkpoint=checkpoint)
    assert "network/0.weight" not in load_file(checkpoint), "frozen weights are not saved"
    resumed, resumed_curve = run(judge=judge, checkpoint=checkpoint)
    whole, whole_curve = run()
    assert len(judged) == 4 + 3
    assert resumed_curve == whole_curve
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_it_stops_early_and_keeps_the_best_epoch():
    losses, weights = iter([3, 1, 2, 2, 0]), []

    def judge(network):
        weights.append(network[3].weight.clone())
        return next(losses)

    network, curve = run(replace(SCHEDULE, patience=2), judge)
    assert (len(curve), best_epoch(curve)) == (4, 1)
    assert torch.equal(network[3].weight, weights[1])
    assert not torch.equal(weights[1], weights[3])


def test_accumulated_batches_equal_one_large_batch():
    def fitted(size, per_step):
        with seeded(0):
            network = nn.Linear(4, 1)
        train_network(
            network,
            lambda rng: shuffled_batches(64, size, rng),
            lambda rows: (network(X[rows]) - Y[rows]).square().mean(),
            replace(SCHEDULE, batches_per_step=per_step),
        )
        return network.weight

    torch.testing.assert_close(fitted(4, 4), fitted(16, 1))


def test_divergence_is_an_error():
    with pytest.raises(ModelError, match="diverged"):
        run(judge=lambda network: float("nan"))
