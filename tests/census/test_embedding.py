import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from census.helpers import view
from primezeta import InputError
from primezeta.census import embedding
from primezeta.inputs.weights.matrix import Matrix


def count_embedding(name, tensor):
    return embedding.count_embedding(Matrix.of(name, tensor.float().numpy()))


def table(scale=0.02):
    return torch.tensor(view().book.table) * scale


def gaussian(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.int8])
def test_an_installed_table_has_the_census_of_its_codebook(dtype):
    scale = 1 if dtype == torch.int8 else 0.02
    found = count_embedding("wte", table(scale).to(dtype)).census
    assert found.snapped.census == view().census.model_copy(update={"passes": None})
    assert (found.distinct_vectors, found.snapped.rows_on_roots) == (4096, 4096)
    assert found.snapped.scale == pytest.approx(scale, rel=0.01)
    assert found.snapped.mean_cosine == 1


def test_a_trained_table_is_not_called_exact():
    trained = table()
    trained[:1000] += 0.001 * gaussian(1000, 32)
    trained[1000] *= 2
    snapped = count_embedding("wte", trained).census.snapped
    assert snapped.rows_on_roots == 3095
    assert 0.99 < snapped.mean_cosine < 1
    assert snapped.census.table_sha256 == view().book.digest


def test_a_gaussian_embedding_has_no_aliases_though_its_nearest_roots_do():
    found = count_embedding("wte", gaussian(5000, 32)).census
    assert (found.distinct_vectors, found.tie_mass) == (5000, 0)
    assert found.snapped.census.tie_mass > 0
    assert (found.snapped.rows_on_roots, found.snapped.scale) == (0, None)
    assert found.snapped.mean_cosine == pytest.approx(0.63, abs=0.01)
    cosines = found.nearest_cosines
    assert cosines.median == pytest.approx(cosines.gaussian_median, abs=0.01)


def test_any_width_gets_aliases_and_cosines():
    values = gaussian(100, 10)
    values[3], values[4], values[9] = 0.0, -0.0, values[8]
    found = count_embedding("wte", values).census
    assert (found.distinct_vectors, found.alias_groups, found.tie_mass) == (98, 2, 4)
    assert (found.zero_rows, found.snapped) == (2, None)
    unit = torch.nn.functional.normalize(values)
    nearest = (unit @ unit.T).fill_diagonal_(-1).max(dim=1).values.numpy()
    assert found.nearest_cosines.median == pytest.approx(np.median(nearest), abs=3e-4)
    assert found.nearest_cosines.maximum == 1


def test_unusable_tensors_are_refused():
    values = gaussian(5000, 16)
    values[4500, 3] = torch.nan
    with pytest.raises(InputError, match="NaN or infinity, first in the row of token 4500"):
        count_embedding("wte", values)
    with pytest.raises(InputError, match="at least 2 rows"):
        count_embedding("wte", values[:1])


def test_the_command_reads_files_and_folders(cli, tmp_path):
    save_file({"transformer.wte.weight": table()}, tmp_path / "model.safetensors")
    for arguments in ([tmp_path], [tmp_path / "model.safetensors"], ["--checkpoint", tmp_path]):
        result = cli("census", *arguments)
        assert result.status == 0
        assert "exactly a row of roots times 0.02." in result.out
        assert view().book.digest in result.out


def test_the_command_is_honest_about_a_gaussian_embedding(cli, tmp_path):
    torch.save({"\x1b[2J": gaussian(4096, 16), "odd": gaussian(4096, 9)}, tmp_path / "weights")
    np.save(tmp_path / "ids.npy", np.arange(4096))
    command = ["census", tmp_path / "weights", "--corpus", tmp_path / "ids.npy", "--key"]
    out = cli(*command, "\x1b[2J").out
    assert "root" not in out
    assert "\x1b" not in out
    found = json.loads(cli(*command, "\x1b[2J", "--json").out)
    assert found["snapped"]["census"]["distinct_vectors"] <= 256
    assert (found["distinct_vectors"], found["corpus"]["tied_rows"]) == (4096, 0)
    without_cells = json.loads(cli(*command, "odd", "--json").out)["corpus"]
    assert (without_cells["alias_ceiling"], without_cells["admission"]) == (4095, [])
