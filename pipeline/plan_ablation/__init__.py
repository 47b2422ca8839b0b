"""PlanAblation: the paper's variants, and how long running them would take."""
