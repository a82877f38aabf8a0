"""What runs a graph: a folder for each target."""
