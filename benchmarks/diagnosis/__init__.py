"""Whether diagnosis names the right cause, invents none, and finds the faulty samples."""
