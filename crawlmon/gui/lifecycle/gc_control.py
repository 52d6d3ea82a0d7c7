"""Restricts cyclic garbage collection to the GUI thread."""

import gc

_YOUNG_GENERATION_THRESHOLD = 2000
_COLLECTIONS_PER_FULL_COLLECTION = 120


class GarbageCollector:
    """Disables automatic garbage collection. Instantiate it before any Qt object.

    Automatic collection runs on any thread that allocates. That can crash by destroying a Qt object off the
    GUI thread or, in Python 3.14, by traversing one that the GUI thread is deallocating.
    """

    def __init__(self) -> None:
        self._collection_count = 0
        gc.disable()

    def freeze_existing_objects(self) -> None:
        """Exclude all existing objects from later collections: they stay referenced until exit."""
        gc.freeze()

    def collect_if_due(self) -> None:
        if gc.get_count()[0] > _YOUNG_GENERATION_THRESHOLD:
            self._collection_count += 1
            gc.collect(0 if self._collection_count % _COLLECTIONS_PER_FULL_COLLECTION else 2)
