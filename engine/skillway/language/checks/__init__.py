"""Static checks on a plan, one per module. `visitor` traverses the plan and calls the others."""
