"""From decoded batches to what a network takes."""
