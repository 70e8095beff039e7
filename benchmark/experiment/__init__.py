"""From a YAML file to validated settings and a plan of steps. Imports no torch."""
