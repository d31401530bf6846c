"""The work with models that the controller asks for. Any replica does it, and decides nothing."""
