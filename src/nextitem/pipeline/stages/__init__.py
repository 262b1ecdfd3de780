"""Each stage, declared once. A stage imports its work inside its function, so that DVC ties it to that code alone."""
