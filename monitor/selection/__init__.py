"""Which model fits some inputs, once each has been scored. Pure, like `drift`."""
