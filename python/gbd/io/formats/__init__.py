"""One module for each format on disk. Readers take a `Folder` or a file, and never write."""
