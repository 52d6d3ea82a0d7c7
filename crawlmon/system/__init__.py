"""Operating system services: the data directory, the keyring, processes, files and desktop entries."""
