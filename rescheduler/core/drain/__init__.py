"""What a drain keeps on its nodes. Its plan comes from `core.planner.vacate`, and `core.execution` carries it out."""
