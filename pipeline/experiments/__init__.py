"""Experiments that train several runs: the paper's ablation, cross-validation and learning curves."""
