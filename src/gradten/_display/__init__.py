"""How a tensor shows itself. Only what is shown leaves the device, so size costs no time."""
