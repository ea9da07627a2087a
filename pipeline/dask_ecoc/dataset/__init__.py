"""From input files to the shards that every recipe learns from: parse, census, hold-out and shuffle."""
