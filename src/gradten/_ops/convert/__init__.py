"""The same values in another form: dtype, device, layout, names or library."""
