"""Compare two traces, read someone else's model or code, and name the mistake."""
