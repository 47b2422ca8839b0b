"""Ablation: the paper's tables, from the runs of each variant."""
