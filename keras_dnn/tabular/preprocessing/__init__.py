"""Turn raw columns into the matrix that the members read."""
