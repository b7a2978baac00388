"""RoboCup's reader, and a simulated match."""
