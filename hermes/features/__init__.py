"""Each module plugs one feature into the core, through the same registries as any other."""
