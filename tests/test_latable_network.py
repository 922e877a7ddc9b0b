"""The paper's model: its symmetries, its equations and its sampler."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

from tabgen_utils import LaTable
from tabgen_utils.core import hardware
from tabgen_utils.core import text_vectors as text
from tabgen_utils.core.training_loop import Schedule
from tabgen_utils.latable.diffusion import Denoiser, Sampler, Space, denoising_loss
from tabgen_utils.latable.fields import Coding
from tabgen_utils.latable.in_context_denoiser import InContextArchitecture, InContextNetwork
from tabgen_utils.latable.methods import FineTuning
from tabgen_utils.latable.paper_denoiser import RADIUS, Architecture, Network, table_texts
from tabgen_utils.latable.support import Support
from tabgen_utils.paper.training.episodes import as_the_support_sees_them
from tabgen_utils.paper.training.latable_pretraining import Pretraining, held_out_loss, pretrain_latable
from tabgen_utils.tables.description import Description

TINY = Architecture(n_layers=2, d=32, n_heads=2, d_feed=48, d_mlp=32, encoder=text.DUMMY_ENCODER)
N_LEVELS = torch.tensor([[0, 3, 2, 0]])


def randomised(network):
    """The output layers start at zero, which would hide everything before them."""
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return network.eval()


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda _: False)
    torch.manual_seed(0)
    places = torch.randperm(20).view(1, 4, 5)
    places[..., 0] = 0
    return randomised(Network(TINY, 8)), torch.randn(20, 8), places, torch.randn(1, 6, 4, 16)


def outputs(denoiser, state, given=None):
    given = torch.zeros(state.shape[:3], dtype=torch.bool) if given is None else given
    return denoiser.outputs(state, torch.ones(1, 1, 1), given)


def test_permuting_columns_permutes_the_output(parts):
    network, vectors, places, state = parts
    order = [2, 0, 3, 1]
    straight = outputs(network.bind(vectors, places, N_LEVELS), state)
    permuted = outputs(network.bind(vectors, places[:, order], N_LEVELS[:, order]), state[:, :, order])
    torch.testing.assert_close(permuted, straight[:, :, order], atol=1e-4, rtol=1e-4)


def test_permuting_columns_permutes_the_in_context_output(parts):
    network, order = randomised(InContextNetwork(InContextArchitecture(16, 1))), [2, 0, 3, 1]
    cells = torch.stack([torch.randn(30), torch.arange(30) % 3, torch.arange(30) % 2, torch.randn(30)], 1)
    state = torch.randn(1, 6, 4, 3)
    straight = outputs(network.bind(Support(cells, N_LEVELS[0], network.tie_spread)), state)
    permuted = outputs(
        network.bind(Support(cells[:, order], N_LEVELS[0, order], network.tie_spread)), state[:, :, order]
    )
    torch.testing.assert_close(permuted, straight[:, :, order], atol=1e-3, rtol=1e-3)


def test_padding_changes_nothing(parts):
    network, vectors, places, state = parts
    alone = outputs(network.bind(vectors, places[:, :3], N_LEVELS[:, :3]), state[:, :, :3])
    padded = outputs(network.bind(vectors, places, N_LEVELS, torch.tensor([[True, True, True, False]])), state)
    unmasked = outputs(network.bind(vectors, places, N_LEVELS), state)
    torch.testing.assert_close(padded[:, :, :3], alone, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(unmasked[:, :, :3], alone, atol=1e-3)


def test_the_description_the_names_and_both_masks_reach_the_output(parts):
    network, vectors, places, state = parts
    plain, flags = outputs(network.bind(vectors, places, N_LEVELS), state), torch.ones(1, 6, 4, dtype=torch.bool)
    for place in (places[0, 0, 0], places[0, 0, 1]):
        other = vectors.index_fill(0, place, 1)
        assert not torch.allclose(outputs(network.bind(other, places, N_LEVELS), state), plain, atol=1e-3)
    assert not torch.allclose(outputs(network.bind(vectors, places, N_LEVELS, missing=flags), state), plain, atol=1e-3)
    assert not torch.allclose(outputs(network.bind(vectors, places, N_LEVELS), state, flags), plain, atol=1e-3)


def test_categories_lie_on_a_sphere_and_eq_1_spans_only_a_columns_own(parts):
    network, vectors, places, state = parts
    denoiser = network.bind(vectors, places, N_LEVELS)
    torch.testing.assert_close(denoiser.space.embeddings[0, 1].norm(dim=1), torch.full((3,), RADIUS))
    probabilities = outputs(denoiser, state).softmax(3)
    assert (probabilities[0, :, 2, 2] == 0).all()
    torch.testing.assert_close(probabilities[0, :, 2, :2].sum(1), torch.ones(6))


def test_the_strings_are_the_papers():
    fields = Coding(Description.fit(pd.DataFrame({"sex": ["f", "m", "f"], "age": [1.5, 2, 3]})).columns, {}).fields
    assert table_texts("People", fields)[0] == ["People", "sex", "sex is f", "sex is m", "age"]


def test_eq_2_is_the_mean_of_cross_entropy_and_squared_error_without_gaps():
    space = Space(torch.tensor([[0, 2, 0]]), torch.eye(2).expand(1, 3, 2, 2))
    fixed = torch.tensor([[[[1.0, -1e4], [0.0, math.log(3)], [9.0, -1e4]]]])
    cells, given = torch.tensor([[[3.0, 1.0, torch.nan]]]), torch.zeros(1, 1, 3, dtype=torch.bool)
    loss = denoising_loss(Denoiser(space, lambda *_: fixed), cells, torch.ones(1, 1, 1), given, weighted=False)
    assert loss.item() == pytest.approx((4 - math.log(0.75)) / 2)


@pytest.mark.parametrize("sampler", [Sampler(24, 40, 0.05), Sampler(200, 40, 0.05, second_order=False)])
def test_the_sampler_recovers_a_known_distribution(sampler):
    """Given the exact denoiser of N(1, 0.5^2) and of shares 0.7, 0.2 and 0.1, it has to produce them."""
    space, shares = Space(torch.tensor([[0, 3]]), 2 * torch.eye(3).expand(1, 2, 3, 3)), torch.tensor([0.7, 0.2, 0.1])

    def exact(state, sigma, given):
        logits = space.similarities(state) / sigma[..., None] ** 2 + shares.log()
        logits[:, :, 0] = -1e4
        logits[:, :, 0, 0] = 1 + 0.25 / (0.25 + sigma[..., 0] ** 2) * (state[:, :, 0, 0] - 1)
        return logits

    generator = torch.Generator().manual_seed(0)
    state = 40 * space.noise(torch.empty(1, 10_000, 2, 3), generator)
    number, level = sampler(Denoiser(space, exact), state, torch.full((1, 10_000, 2), torch.nan), generator)[0].T
    assert (number.mean().item(), number.std().item()) == pytest.approx((1, 0.5), abs=0.03)
    torch.testing.assert_close(level.long().bincount() / 10_000, shares, atol=0.03, rtol=0)


def test_training_across_tables_learns_a_planted_dependence(tmp_path, shelve):
    """Zero-shot, so that nothing but pre-training can have taught it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    together = pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.2, 300), "sign": np.where(x > 0, "plus", "minus")})
    opposed = pd.DataFrame({"u": x, "v": -x + rng.normal(0, 0.2, 300)})
    corpus, paths = shelve({"together": together, "opposed": opposed}), {}
    for n_steps in (0, 1000):
        paths[n_steps] = tmp_path / f"{n_steps}.safetensors"
        pretrain_latable(corpus, Pretraining(TINY, Schedule(n_steps, 8e-3), 2, 64, 3), "test").save(paths[n_steps])
    assert held_out_loss(paths[1000], corpus, 4) < 0.85 * held_out_loss(paths[0], corpus, 4)

    def generate(description, **columns):
        return LaTable.from_metadata(description, columns, checkpoint=paths[1000]).sample(400, seed=0)

    rows = generate("together", x=(0.0, 1.0), y=(0.0, 1.0), sign=["plus", "minus"])
    assert rows["x"].corr(rows["y"]) > 0.7
    assert ((rows["x"] > 0.5) == (rows["sign"] == "plus")).mean() > 0.8
    assert generate("opposed", u=(0.0, 1.0), v=(0.0, 1.0)).corr().iloc[0, 1] < -0.7


def test_an_episode_drops_what_its_support_cannot_show():
    cells = torch.tensor([[0.1, 2, 1], [0.5, 0, 1], [0.3, 1, 0], [0.2, 2, 1]])
    seen, n_levels = as_the_support_sees_them(cells, torch.tensor([0, 3, 2]), n_support=2)
    assert n_levels.tolist() == [0, 2]
    torch.testing.assert_close(seen[:, 1], torch.tensor([1, 0, torch.nan, 1]), equal_nan=True)


def test_fine_tuning_stops_before_it_copies():
    from tabgen_utils.quality.metrics import close

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1020, 8)))
    train, unseen, shares = table[:20], table[20:], {}
    for margin in (None, 0.04):
        settings = FineTuning(n_steps=240, learning_rate=2e-3, n_rows=64, copy_margin=margin)
        model = LaTable("fine_tune", fine_tuning=settings).fit(train)
        shares[margin] = close(model.sample(300, seed=0), train, unseen)
    assert model.n_steps_ < 240
    assert shares[0.04] < 0.2 < 0.3 < shares[None]


def test_text_vectors_are_cached_by_model_and_string(empty_cache, monkeypatch):
    calls = []

    class Encoder:
        device = torch.device("cpu")

        def __init__(self, name, device):
            self.name = name

        def encode(self, texts, **_):
            calls.append((self.name, texts))
            return np.array([[len(self.name), len(t)] for t in texts], float)

    monkeypatch.setattr(text, "load_encoder", Encoder)
    text.embed(["a secret", "bb"], "one")
    assert text.embed(["bb", "ccc"], "one").tolist() == [[3, 2], [3, 3]]
    assert text.embed(["bb"], "other").tolist() == [[5, 2]]
    assert calls == [("one", ["a secret", "bb"]), ("one", ["ccc"]), ("other", ["bb"])]
    assert b"a secret" not in (empty_cache / "embeddings.sqlite").read_bytes()
