"""The admin API of each operation, a file each. The commands go through the same ones."""
