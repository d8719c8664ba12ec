"""What a fitted model does beyond predicting: rank columns, take in new nodes, go to disk."""
