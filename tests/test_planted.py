"""Each of the paper's ideas lets its decoder learn a word that it cannot learn otherwise."""

import pytest

from benchmarks.planted.__main__ import EXPERIMENTS, QUICK, run_experiment


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_only_the_model_with_the_part_finds_the_planted_word(name, tmp_path):
    result = run_experiment(EXPERIMENTS[name], tmp_path, QUICK)
    assert result.with_part >= 0.9
    assert result.without_part < result.chance + 0.2  # about three standard errors of the quick form
