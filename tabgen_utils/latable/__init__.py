"""LaTable: a diffusion transformer, trained across tables, that generates rows."""
