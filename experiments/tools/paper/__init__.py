"""The tables and figures of Janner, Narasimhan and Barzilay (2018)."""
