"""One memory server and its catalogue, whatever its transport and era."""
