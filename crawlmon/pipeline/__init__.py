"""The page stream that exporters consume: selection, flat records and incremental filtering."""
