"""Moving blocks on a table in continuous coordinates, as Bisk, Yuret and Marcu (2016) set it."""
