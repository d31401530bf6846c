"""Many cameras, each with the model that fits it."""
