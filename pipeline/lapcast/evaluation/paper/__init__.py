"""A replication of the published lap-by-lap model, for comparison."""
