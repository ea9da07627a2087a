"""Pretrained sentence encoders. Their libraries are an extra, and are imported only when one is used."""
