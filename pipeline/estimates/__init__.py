"""The disk and time that a stage will need, for `status`, PlanAblation and the check before a build."""
