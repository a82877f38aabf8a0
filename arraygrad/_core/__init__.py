"""Values, levels and dispatch: what every transform is built on."""
