"""The paper's model: masking, shuffling, and what each phase may change."""

import copy

import numpy as np
import pytest
import torch

from tabgen_utils.core import hardware
from tabgen_utils.core.recorded_training import steps_in_all
from tabgen_utils.core.training_loop import Schedule
from tabgen_utils.paper.baselines.contrastive import contrastive_loss
from tabgen_utils.tabret import masking
from tabgen_utils.tabret.autoencoder import TINY, Architecture, Network
from tabgen_utils.tabret.masked_pretraining import Pretraining, as_in_the_paper, pretrain_tabret, reconstruction_losses
from tabgen_utils.tabret.masking import random_mask, shuffle_columns
from tabgen_utils.tabret.retokenizing import Attached, Epochs, PaperHead, encode_rows, retokenize, train_epochs
from tabgen_utils.tabret.token_columns import encode, fit_columns, target_column


@pytest.fixture
def network(patients, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda _: False)
    torch.manual_seed(0)
    return Network(fit_columns(patients), TINY).eval()


def test_masked_cells_cannot_influence_the_output(network, patients):
    cells, columns = encode(patients, network.columns), torch.arange(5)
    masked = torch.rand(cells.shape) < 0.5
    masked[0] = True
    outputs = network(cells, columns, masked)
    assert torch.equal(network(torch.where(masked, cells.flip(0), cells), columns, masked), outputs)
    assert not torch.allclose(network(torch.where(masked, cells, cells.flip(0)), columns, masked), outputs)


def test_a_gap_counts_as_masked_and_rows_do_not_affect_each_other(network, patients):
    cells, columns = encode(patients, network.columns), torch.arange(5)
    masked = torch.rand(cells.shape) < 0.5
    outputs = network(cells, columns, masked)
    assert torch.equal(network(cells.masked_fill(masked, torch.nan), columns, torch.zeros_like(masked)), outputs)
    torch.testing.assert_close(network(cells[:1], columns, masked[:1]), outputs[:1], atol=1e-5, rtol=1e-5)


def test_the_tokenizer_and_projector_are_one_linear_map_for_each_column(network):
    own = network.groups[0]
    tokens = network.tokenize(torch.tensor([[1.5, 1.0]]), torch.tensor([1, 2]))  # slots: age, pressure, no, yes, ...
    torch.testing.assert_close(tokens[0], torch.stack([1.5 * own.embedding[1], own.embedding[3]]) + own.token_bias[1:3])
    outputs = network.project(tokens, torch.tensor([1, 2]))
    torch.testing.assert_close(outputs[0, 1], own.projector[2:4] @ tokens[0, 1] + own.projector_bias[2:4])


@pytest.mark.parametrize(("ratio", "n_masked"), [(0.7, 7), (0.59, 5), (0.01, 1)])
def test_masking_hides_the_floor_of_the_ratio_and_spares_shuffled_columns(ratio, n_masked):
    masked = random_mask(torch.zeros(200, 10), ratio, torch.arange(10) == 3)
    assert (masked.sum(1) == n_masked).all()
    assert masked.any(0).tolist() == [j != 3 for j in range(10)]


def test_shuffling_permutes_some_columns_within_the_batch():
    cells = torch.arange(500.0).view(50, 10)
    mixed, shuffled = shuffle_columns(cells, 0.25)
    assert shuffled.sum() == 2 and torch.equal((mixed != cells).any(0), shuffled)
    assert torch.equal(mixed.sort(0).values, cells)


def test_the_loss_is_the_mean_over_masked_cells(network, patients, monkeypatch):
    cells, columns = encode(patients, network.columns), torch.arange(5)
    masked = torch.tensor([True, False, True, False, False]).expand(200, 5)
    monkeypatch.setattr(masking, "random_mask", lambda *_: masked)
    outputs = network(cells, columns, masked)
    error = (outputs[:, 0, 0] - cells[:, 0]).square().mean()
    entropy = torch.nn.functional.cross_entropy(outputs[:, 2], cells[:, 2].long())
    torch.testing.assert_close(masking.masked_loss(network, cells, columns, 0.4, 0), (error + entropy) / 2)


def changed(network, before):
    return {name for name, weight in network.state_dict().items() if not torch.equal(weight, before[name])}


def test_retokenizing_and_fine_tuning_leave_frozen_weights_bit_identical(network, patients):
    table = patients[["age", "smoker"]].assign(height=np.linspace(150, 200, 200), ward=["a", "b"] * 100)
    attached = Attached(network, table)
    assert [column.name for column in attached.new] == ["height", "ward"]
    cells, before = attached.cells(table), copy.deepcopy(network.state_dict())
    retokenize(network, cells, attached.numbers, Epochs(0.1, n_epochs=2))
    parts = ["embedding", "token_bias", "position", "projector", "projector_bias"]
    assert changed(network, before) == {f"groups.1.{part}" for part in parts}

    y = (patients["diagnosis"] == "ill").to_numpy(int)
    head, encoded = PaperHead(network, target_column(y, 2)), encode_rows(network, cells, attached.numbers)
    before = copy.deepcopy(network.state_dict())
    train_epochs(network, lambda rows: head.loss(encoded[rows], torch.tensor(y).float()[rows]), 200, Epochs(0.1, 2), 0)
    assert changed(network, before) == {f"groups.2.{part}" for part in parts[2:]}


def test_pre_training_learns_a_planted_dependence(patients, tmp_path):
    settings = Pretraining(TINY, Schedule(150, 5e-3), 64, mask_ratio=0.4)
    pretrain_tabret(patients[:150], settings, "test").save(tmp_path / "weights")
    losses = reconstruction_losses(tmp_path / "weights", patients[150:], mask_ratio=0.2)
    assert (losses["model"] < 0.5 * losses["marginal"])[["age", "pressure", "smoker"]].all()


def test_a_later_stage_starts_from_the_earlier_weights_and_keeps_their_record(patients, tmp_path):
    first = pretrain_tabret(patients, Pretraining(TINY, Schedule(3, 5e-3), 16), "test")
    first.save(tmp_path / "first")
    idle = Pretraining(TINY, Schedule(2, 0.0), 16)
    second = pretrain_tabret(patients, idle, "test", seed=1, earlier=tmp_path / "first")
    assert torch.equal(second.tensors["mask_token"], first.tensors["mask_token"])
    assert steps_in_all(second.record) == len(second.tensors["losses"]) == 5


def test_the_papers_schedule_follows_the_linear_scaling_rule():
    schedule = as_in_the_paper(Architecture(), n_rows=4096 * 10).schedule
    assert schedule.n_steps == 10_000
    assert [schedule.rate(step) / 2.4e-4 for step in (199, 400, 5200, 9999)] == pytest.approx(
        [0.5, 1, 0.5, 0], abs=1e-6
    )


def test_the_contrastive_loss_is_info_nce():
    views = [torch.eye(3), torch.eye(3)]
    assert contrastive_loss(views, 1.0).item() == pytest.approx(-np.log(np.e / (np.e + 4)))
