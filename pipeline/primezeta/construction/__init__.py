"""Arrays in, arrays out: the stages that turn a recipe into a table."""
