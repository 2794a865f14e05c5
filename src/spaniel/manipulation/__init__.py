"""Floor grasps and shelf retrieval."""
