"""From a traced graph to something that runs: passes, fusion, and one emitter per target."""
