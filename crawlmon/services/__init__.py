"""The use cases, shared by the GUI and the CLI.

Coroutines wait for the keyring and the network without blocking the event loop. Failures raise CrawlmonError.
"""
