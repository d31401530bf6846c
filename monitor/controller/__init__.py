"""The jobs that decide, a folder to each. They run in the replica that holds the lease."""
