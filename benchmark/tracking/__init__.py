"""The MLflow mirror of a workspace's result files."""
