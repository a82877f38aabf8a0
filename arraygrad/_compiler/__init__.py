"""From a traced graph to something that runs: fusion, and one emitter per target."""
