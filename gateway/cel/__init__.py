"""CEL expressions over JSON: compiling and running them, their functions and their values."""
