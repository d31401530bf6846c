"""From a record to a stored window. Workers run in every replica, and decide nothing."""
