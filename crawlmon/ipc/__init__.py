"""The interface between the engine and its clients: the engine lock and process supervision."""
