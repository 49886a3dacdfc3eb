"""Random search by slot, on a database that any number of workers share."""
