"""ChainLineNet (Sindel, Klinke, Maier and Christlein, J. Imaging 7, 120, 2021)."""
