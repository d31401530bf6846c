"""Reading the plain properties of batches, to learn the usual ones or to say what changed."""
