"""Road roughness: the IRI and ISO 2631-1 definitions, and their estimation from one ride's passes."""
