"""The files that travel with an exported agent. They run without groundlab."""
